"""Checks what callers pass, so that a mistake is raised at the call that made it."""

import re
from collections.abc import Iterable

from .errors import InvalidArgumentError

MAX_PAYLOAD_BYTES = 3 << 20
MAX_NAME_BYTES = 255
MAX_VALUE_BYTES = 4 << 10

Payload = bytes | bytearray | memoryview | str

_ENDPOINT = re.compile(r"(?:\[[\w:.%]+\]|[\w.-]+):([0-9]{1,5})")


def text(what: str, given: str, limit: int | None = None) -> str:
    size = len(_encode(what, given))
    if limit is not None and size > limit:
        raise InvalidArgumentError(f"the {what} is {size} bytes, over the limit of {limit}")
    return given


def texts(what: str, given: str | Iterable[str]) -> list[str]:
    """One string is one item, and not its characters."""
    return [text(what, item) for item in ([given] if isinstance(given, str | bytes) else given)]


def election(name: str) -> str:
    return text("election's name", name, MAX_NAME_BYTES)


def payload(given: Payload) -> bytes:
    if not isinstance(given, bytes):
        given = _encode("payload", given) if isinstance(given, str) else memoryview(given).tobytes()
    if len(given) > MAX_PAYLOAD_BYTES:
        raise InvalidArgumentError(f"the payload is {len(given)} bytes, over the limit of 3 MiB")
    return given


def positive(what: str, number: float) -> float:
    if not number > 0:
        raise InvalidArgumentError(f"the {what} must be above zero, not {number}")
    return number


def endpoints(given: str | Iterable[str]) -> list[str]:
    parts = (part.strip() for item in texts("endpoint", given) for part in item.split(","))
    checked = list(dict.fromkeys(filter(None, parts)))
    if not checked:
        raise InvalidArgumentError("a client needs at least one endpoint, such as 127.0.0.1:7401")
    for endpoint in checked:
        match = _ENDPOINT.fullmatch(endpoint)
        if not match or not 0 < int(match[1]) < 65536:
            raise InvalidArgumentError(f"the endpoint {endpoint!r} is not HOST:PORT")
    return checked


def _encode(what: str, given: str) -> bytes:
    if not isinstance(given, str):
        raise TypeError(f"the {what} must be str, not {type(given).__name__}")
    try:
        return given.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"the {what} is not valid UTF-8") from error
