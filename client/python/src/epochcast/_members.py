"""Lists the members, and sees a change of them through, on whichever node works."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from . import _arguments as check
from . import errors
from ._clock import now
from ._connections import Connections
from ._failover import SILENCE
from ._proto import members_pb2
from ._query import Query
from ._values import Member, MemberChange, MemberList, MemberStanding
from ._waiting import Wait

# A change has a response every second.
_LONGEST_QUIET = 5.0
_MOST_WAITS = 64
_REPORTS_AHEAD = 64


def standing_of(number: int) -> MemberStanding:
    return next((each for each in MemberStanding if each.value == number), MemberStanding.VOTER)


def list_members(connections: Connections, timeout: float) -> Query[Any, MemberList]:
    method, request = "MemberService/ListMembers", members_pb2.ListMembersRequest()
    return Query(connections, method, request, members_pb2.ListMembersResponse, timeout, lambda _, r: _list_of(r.list))


@dataclasses.dataclass(frozen=True)
class Goal:
    method: str
    request: Message
    response_type: type[Message]
    is_met_by: Callable[[MemberList], bool]


def addition(name: str, address: str) -> Goal:
    request = members_pb2.AddMemberRequest(
        name=check.name("member's name", name), address=check.name("member's address", address)
    )
    return Goal(
        "MemberService/AddMember",
        request,
        members_pb2.AddMemberResponse,
        lambda members: any(each.name == name and each.standing is MemberStanding.VOTER for each in members),
    )


def removal(name: str) -> Goal:
    return Goal(
        "MemberService/RemoveMember",
        members_pb2.RemoveMemberRequest(name=check.name("member's name", name)),
        members_pb2.RemoveMemberResponse,
        lambda members: all(each.name != name for each in members),
    )


class _Headway:
    """Tells progress from a change that is stuck, also one whose nodes take turns at saying why."""

    def __init__(self) -> None:
        self._version = 0
        self._copied = 0
        self._waits: set[str] = set()  # Since either of those changed.

    def is_made_by(self, change: MemberChange) -> bool:
        if change.copied_bytes not in (0, self._copied) or change.list.version > self._version:
            self._waits.clear()
        self._copied = change.copied_bytes or self._copied
        self._version = max(self._version, change.list.version)
        if len(self._waits) == _MOST_WAITS or change.waiting_for in self._waits:
            return False
        self._waits.add(change.waiting_for)
        return True


class Change(Query[Any, MemberChange]):
    def __init__(self, connections: Connections, timeout: float, goal: Goal, before: MemberList) -> None:
        super().__init__(connections, goal.method, goal.request, goal.response_type, timeout, _change_of)
        self._timeout = timeout
        self._goal = goal
        # A retry finds nothing to do if an earlier attempt has done it all, perhaps with no word of that.
        self._was_needed = not goal.is_met_by(before)
        self._attempts = 0
        self._headway = _Headway()
        self._waiting_for = ""
        self._stuck_at = self._quiet_at = math.inf
        self._reports: deque[MemberChange] = deque(maxlen=_REPORTS_AHEAD)
        # Yields the next report of progress, or False at the end.
        self.next: Wait[MemberChange | bool] = Wait(self._for_caller, self._take)

    def _take(self) -> MemberChange | bool | None:
        if self._reports:
            return self._reports.popleft()
        return False if self._ended else None

    def _opening_request(self) -> Message:
        self._attempts += 1
        return self._request

    def _on_response(self, response: Any) -> None:
        change = self._convert(self._failover.endpoint, response)
        if not change.waiting_for:
            unchanged = change.unchanged and (self._attempts == 1 or not self._was_needed)
            self._answer = dataclasses.replace(change, unchanged=unchanged)
            self._end(None)
            return
        self._was_needed |= not self._goal.is_met_by(change.list)
        self._waiting_for = change.waiting_for
        if self._headway.is_made_by(change):
            self._stuck_at = now() + self._timeout
        self._quiet_at = now() + _LONGEST_QUIET
        self._failover.on_progress()
        self._failover.on_serving()
        self._reports.append(change)
        self._for_caller.notify()
        self._for_timer.notify()

    def _on_hang_up(self, cause: errors.Error | None) -> None:
        self._quiet_at = math.inf

    def _give_up(self, error: errors.Error) -> None:
        self._end(self._stuck() if isinstance(error, errors.UnavailableError) and now() >= self._stuck_at else error)

    def _tick(self) -> float:
        if now() >= self._stuck_at:
            self._end(self._stuck())
        elif now() >= self._quiet_at:
            self._call_failed(SILENCE)
        return min(self._stuck_at, self._quiet_at)

    def _stuck(self) -> errors.Error:
        text = f"no progress for {self._timeout:g}s, waiting for {self._waiting_for}"
        causes = self._failover.causes()
        return errors.DeadlineExceededError(f"{text}; and then {causes}" if causes else text)


def _list_of(got: "members_pb2.MemberList") -> MemberList:
    members = tuple(Member(each.name, each.address, standing_of(each.standing)) for each in got.members)
    return MemberList(members, got.version, got.changing)


def _change_of(_: str, response: Any) -> MemberChange:
    got = response.change
    return MemberChange(_list_of(got.list), got.waiting_for, got.copied_bytes, got.remaining_bytes, got.unchanged)
