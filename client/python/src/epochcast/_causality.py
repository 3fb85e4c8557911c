"""What a client's next message must follow."""

from ._locks import new_lock
from ._proto import broadcast_pb2


class CausalPast:
    """All that a client has read or had acknowledged. Any thread may use it.

    That is one index, and a position for each origin that no index is known to cover. A call is told each part once.
    """

    def __init__(self) -> None:
        self._lock = new_lock()
        self._index = 0
        self._highest: dict[int, int] = {}
        # The highest index that the current call must be told of, and what it has been told.
        self._due_index = 0
        self._named_index = 0
        self._named: dict[int, int] = {}

    def add_index(self, index: int) -> None:
        with self._lock:
            self._due_index = max(self._due_index, index)

    def add_position(self, origin: int, seq: int) -> None:
        """For a message that was read without an index."""
        with self._lock:
            if seq > self._highest.get(origin, 0):
                self._highest[origin] = seq

    def add_response(self, response: "broadcast_pb2.BroadcastStreamResponse") -> None:
        """A call keeps its own order, so only the next one has to name what it acknowledged or folded."""
        with self._lock:
            for run in response.acknowledgements:
                if run.first_index and not run.fenced_out:
                    self._index = max(self._index, run.first_index + run.count - 1)
                elif not run.fenced_out:
                    for seqs in (self._highest, self._named):
                        seqs[run.origin] = max(seqs.get(run.origin, 0), run.first_seq + run.count - 1)
            if response.HasField("folded"):
                self._fold(response.folded)

    def _fold(self, folded: "broadcast_pb2.Folded") -> None:
        self._index = max(self._index, folded.index)
        for covered in folded.positions:
            covers = 0 < self._highest.get(covered.origin, 0) <= covered.seq
            if covers and self._highest.pop(covered.origin) > self._named.pop(covered.origin, 0):
                self._due_index = max(self._due_index, folded.index)

    def begin_call(self) -> None:
        with self._lock:
            self._due_index = max(self._due_index, self._index)
            self._named_index, self._named = 0, {}

    def name_in(self, publication: "broadcast_pb2.Publication") -> None:
        """Adds what the current call has not been told."""
        with self._lock:
            if self._due_index > self._named_index:
                publication.after_index = self._named_index = self._due_index
            for origin, seq in self._highest.items():
                if seq > self._named.get(origin, 0):
                    self._named[origin] = seq
                    publication.after_positions.add(origin=origin, seq=seq)

    def forget(self) -> None:
        with self._lock:
            self._index = self._due_index = 0
            self._highest.clear()
