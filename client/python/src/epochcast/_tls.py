"""The files for mutual TLS."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path

from .errors import InvalidArgumentError


@dataclass(frozen=True)
class TlsFiles:
    """Paths of PEM files. They are read again for each new call, so they can be replaced while the process runs."""

    cert: str | os.PathLike[str]
    key: str | os.PathLike[str]
    ca: str | os.PathLike[str]


def read_pems(files: TlsFiles) -> tuple[bytes, ...]:
    """The authority, key and certificate, in the order that gRPC takes them."""
    try:
        pems = tuple(Path(path).read_bytes() for path in (files.ca, files.key, files.cert))
        # gRPC would report a bad file only as a failed handshake.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(files.ca)
        context.load_cert_chain(files.cert, files.key, password="")
    except OSError as error:
        names = f"certificate {files.cert}, key {files.key} and authority {files.ca}"
        raise InvalidArgumentError(f"cannot use the TLS {names}: {error}") from error
    return pems
