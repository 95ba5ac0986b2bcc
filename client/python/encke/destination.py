"""The brokers' addresses, and the credentials to present to them."""

import base64
import os
import re
import ssl
import stat
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import grpc

from encke.errors import RequestError

_CHANNEL_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
]


def _default_socket() -> str:
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR", ""))
    folder = runtime / "encke" if runtime.is_absolute() else Path(f"/tmp/encke-{os.geteuid()}")
    # Otherwise another user could make it, between this check and the connection.
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o77:
        raise RequestError(f"{folder} must be a folder that you own and nobody else can open")
    return f"unix:{folder}/broker.sock"


def _address(text: str, tcp_allowed: bool) -> str:
    if text.lower().startswith("unix:"):
        return "unix:" + os.path.abspath(re.sub("^//(?=/)", "", text[5:]))
    if not re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):\d{1,5}", text):
        raise RequestError(f"{text!r} is not an address; write HOST:PORT or unix:PATH")
    if not tcp_allowed:
        raise RequestError(
            f"{text} is a TCP address, which needs token= or ENCKE_TOKEN. On a network where "
            "anyone may read your data and run code, give insecure=True instead"
        )
    return text


def _split_token(token: str) -> tuple[str, bytes]:
    """Returns the bearer token, and the certificate of the pool's authority."""
    if token.startswith("@"):
        token = Path(token[1:]).expanduser().read_text("utf-8-sig")
    bearer, _, authority = "".join(token.split()).rpartition(".")
    try:
        if not re.fullmatch(r"encke1\.[\w:-]+\.[\w-]+", bearer, re.ASCII):
            raise ValueError
        certificate = ssl.DER_cert_to_PEM_cert(base64.urlsafe_b64decode(authority + "=="))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificate)
    except (ValueError, ssl.SSLError):
        raise RequestError(
            "that is not a whole token from `encke token create`; a file of one is given as @FILE"
        ) from None
    return bearer, certificate.encode()


@dataclass(frozen=True)
class Destination:
    addresses: list[str]
    metadata: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    authority: bytes = b""

    @staticmethod
    def of(brokers: str | None, token: str | None, insecure: bool) -> "Destination":
        brokers = brokers or os.environ.get("ENCKE_BROKER") or _default_socket()
        token = token or os.environ.get("ENCKE_TOKEN")
        addresses = [_address(one.strip(), insecure or bool(token)) for one in brokers.split(",")]
        if not token:
            return Destination(addresses)
        bearer, authority = _split_token(token)
        return Destination(addresses, (("authorization", f"Bearer {bearer}"),), authority)

    def open(self, address: str) -> grpc.Channel:
        # A silent broker is given up after the sum of these, and sooner if there is another to try.
        interval_ms, timeout_ms = (1000, 2000) if len(self.addresses) > 1 else (3000, 7000)
        options = [
            *_CHANNEL_OPTIONS,
            ("grpc.keepalive_time_ms", interval_ms),
            ("grpc.keepalive_timeout_ms", timeout_ms),
            ("grpc.http2.ping_timeout_ms", timeout_ms),
        ]
        if address.startswith("unix:"):
            return grpc.insecure_channel(quote(address, ":/"), options)
        if not self.authority:
            return grpc.insecure_channel(f"dns:///{address}", options)
        return grpc.secure_channel(
            f"dns:///{address}",
            grpc.ssl_channel_credentials(self.authority),
            [*options, ("grpc.ssl_target_name_override", "broker.encke")],
        )
