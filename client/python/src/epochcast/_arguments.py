"""Checks what callers pass, so that a mistake is raised at the call that made it."""

import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any, Literal

from ._values import UNIX_EPOCH, Receipt
from .errors import InvalidArgumentError

MAX_PAYLOAD_BYTES = 3 << 20
MAX_NAME_BYTES = 255
MAX_VALUE_BYTES = 4 << 10
MAX_HEADER_BYTES = 8 << 10
MAX_FENCE_BYTES = 1024
# With the largest payload, a request still fits. One that did not would be refused with all its messages.
MAX_AFTER_BYTES = 512 << 10

Payload = bytes | bytearray | memoryview | str
After = str | Receipt | Iterable[str | Receipt]
Headers = Mapping[str, str]
Order = Literal["total", "causal"]
Since = datetime | timedelta
Start = str | int

_ENDPOINT = re.compile(r"(?P<host>\[[\w:.%-]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?")
_URL = re.compile(r"(?P<scheme>https?)://(?P<rest>.*?)/?", re.IGNORECASE)
_DEFAULT_PORT = 7401


def text(what: str, given: str, limit: int | None = None) -> str:
    size = len(_encode(what, given))
    if limit is not None and size > limit:
        raise InvalidArgumentError(f"the {what} is {size} bytes, over the limit of {limit}")
    return given


def texts(what: str, given: str | Iterable[str]) -> list[str]:
    return [text(what, item) for item in _items(given)]


def after(given: After) -> list[str]:
    cursors = [item.text if isinstance(item, Receipt) else text("cursor", item) for item in _items(given)]
    if (size := sum(len(cursor.encode()) + 4 for cursor in cursors)) > MAX_AFTER_BYTES:
        raise InvalidArgumentError(f"`after` is {size} bytes, over the limit of {MAX_AFTER_BYTES}")
    return cursors


def election(name: str) -> str:
    return text("election's name", name, MAX_NAME_BYTES)


def name(what: str, given: str) -> str:
    if not text(what, given, MAX_NAME_BYTES):
        raise InvalidArgumentError(f"the {what} is empty; it takes 1 to 255 bytes")
    return given


def fence(given: str) -> str:
    if not text("fence", given, MAX_FENCE_BYTES):  # A setting that is missing must not take the protection away.
        raise InvalidArgumentError("the fence is empty")
    return given


def headers(given: Headers) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise wrong_type("the headers", "a mapping", given)
    size = sum(len(_encode("header's name", name) + _encode("header's value", value)) for name, value in given.items())
    if size > MAX_HEADER_BYTES:
        raise InvalidArgumentError(f"the size of the headers is {size} bytes, over the limit of {MAX_HEADER_BYTES}")
    if "" in given:
        raise InvalidArgumentError("a header has no name")
    return dict(given)


def start(given: Start) -> str:
    if isinstance(given, bool) or not isinstance(given, int):
        return text("cursor", given)  # type: ignore[arg-type]
    if given < 0:
        raise InvalidArgumentError(f"an index cannot be negative, as {given} is")
    return str(given)


def order(given: Order) -> str:
    if given not in ("total", "causal"):
        raise InvalidArgumentError(f"the order must be 'total' or 'causal', not {given!r}")
    return f"ORDER_{given.upper()}"


def since_micros(given: Since) -> int:
    if isinstance(given, timedelta):
        if given < timedelta(0):
            raise InvalidArgumentError("`since` says how long ago, so it cannot be negative")
        return (datetime.now(timezone.utc) - UNIX_EPOCH - given) // timedelta(microseconds=1)
    if not isinstance(given, datetime):
        raise wrong_type("`since`", "a datetime or a timedelta", given)
    return (given.astimezone(timezone.utc) - UNIX_EPOCH) // timedelta(microseconds=1)


def payload(given: Payload) -> bytes:
    if not isinstance(given, bytes):
        try:
            given = _encode("payload", given) if isinstance(given, str) else memoryview(given).tobytes()
        except TypeError:
            raise wrong_type("the payload", "str or bytes-like", given) from None
    if len(given) > MAX_PAYLOAD_BYTES:
        raise InvalidArgumentError(f"the payload is {len(given)} bytes, over the limit of 3 MiB")
    return given


def number(what: str, given: float) -> float:
    if not isinstance(given, numbers.Real):
        raise wrong_type(f"the {what}", "a number", given)
    return float(given)


def positive(what: str, given: float) -> float:
    if not number(what, given) > 0:
        raise InvalidArgumentError(f"the {what} must be above zero, not {given}")
    return given


def callback(what: str, given: Callable[..., object] | None) -> None:
    if given is not None and not callable(given):
        raise wrong_type(what, "a function", given)


def endpoints(given: str | Iterable[str], has_tls: bool) -> list[str]:
    """Each as HOST:PORT."""
    parts = (part.strip() for item in texts("endpoint", given) for part in item.split(","))
    checked = list(dict.fromkeys(_endpoint(part, has_tls) for part in parts if part))
    if not checked:
        raise InvalidArgumentError("a client needs at least one endpoint, such as 127.0.0.1:7401")
    return checked


def _endpoint(given: str, has_tls: bool) -> str:
    url = _URL.fullmatch(given)
    if url and url["scheme"].lower() == "https" and not has_tls:
        raise InvalidArgumentError(f"the endpoint {given!r} asks for TLS, but no certificate, key and CA are given")
    match = _ENDPOINT.fullmatch(url["rest"] if url else given)
    # Digits alone are a port that has lost its host.
    if not match or match["host"].isdigit() or not 0 < (port := int(match["port"] or _DEFAULT_PORT)) < 65536:
        raise InvalidArgumentError(
            f"the endpoint {given!r} is not HOST or HOST:PORT, such as n1, n1:7401 or [::1]:7401"
        )
    return f"{match['host']}:{port}"


def wrong_type(what: str, wanted: str, given: object) -> TypeError:
    return TypeError(f"{what} must be {wanted}, not {type(given).__name__}")


def _items(given: Any) -> Iterable[Any]:
    """One string is one item, and not its characters."""
    return given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def _encode(what: str, given: str) -> bytes:
    if not isinstance(given, str):
        raise wrong_type(f"the {what}", "str", given)
    try:
        return given.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"the {what} is not valid UTF-8") from error
