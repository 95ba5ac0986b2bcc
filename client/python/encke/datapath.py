"""The client side of docs/transport.md, on one rail at a time: shared memory, or else TCP."""

import hashlib
import os
import socket
import ssl
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import xxhash
from grpc import StatusCode

from encke import errors
from encke.wire import Message, random_id, v1

_CHUNK_BYTES = 1 << 20
_WINDOW = 8
_MAX_FRAME_BYTES = 64 << 10
_CONNECT_SECONDS = 5.0
_TIMEOUT_SECONDS = 30.0
# The timeout grows by one period for each such amount that the node must sync to disk.
_SYNCED_BYTES_PER_TIMEOUT = 256 << 20

# Gets each new socket, which another thread may shut down to end the transfer.
OnDialled = Callable[[socket.socket], None]


class Refused(errors.TransferError):
    """The node answered, and refused the request."""

    def __init__(self, refusal: Message) -> None:
        super().__init__(refusal.message)
        self.code = errors.code_of(refusal)

    @property
    def is_harmless(self) -> bool:
        """For a put to a worker: it has the bytes already, or no longer needs them."""
        return self.code in (StatusCode.ALREADY_EXISTS, StatusCode.NOT_FOUND)


def _grant_for(endpoint: Message, verb: str, name: str) -> Message | None:
    right = {"PUT": "put", "RELEASE": "release"}.get(verb, "get")
    for grant in endpoint.grants:
        named = name.startswith(grant.buffer) if grant.prefix else name == grant.buffer
        if named and getattr(grant, right):
            return grant
    return None


class Peer:
    def __init__(self, sock: socket.socket, endpoint: Message) -> None:
        self._socket = sock
        self._endpoint = endpoint
        self._shares_memory = sock.family == socket.AF_UNIX
        self._transfer = 0
        self._deadline = time.monotonic() + _TIMEOUT_SECONDS
        # The node's file for the present transfer, on shared memory.
        self._file = -1

    def handshake(self) -> None:
        self._socket.settimeout(_TIMEOUT_SECONDS)
        self._send(hello={"node": self._endpoint.node, "session": random_id(), "epoch": 1})
        if (answer := self._receive()).HasField("rejection"):
            raise ConnectionError(answer.rejection.message)

    def close(self) -> None:
        with suppress(OSError):
            self._send(farewell=True)
        self._replace_file(-1)
        self._socket.close()

    def put(self, name: str, data: memoryview) -> str:
        """Returns the buffer's checksum."""
        frame = self._request("PUT", name, len(data))
        served = 0
        while not frame.HasField("verdict"):
            for ticket, index in enumerate(frame.credit.chunks, frame.credit.first_ticket):
                if ticket == served:
                    served += 1
                    self._send_chunk(ticket, index * _CHUNK_BYTES, data)
            frame = self._next()
        self._send(verdict={})
        return str(frame.verdict.checksum)

    def get(
        self, name: str, into: memoryview, checksum: str = "", offset: int | None = None
    ) -> None:
        """With an `offset`, reads only a part. `checksum` is always that of the whole buffer."""
        if offset is None:
            frame = self._request("GET", name, len(into))
            expected = {checksum, frame.acceptance.checksum}
        else:
            frame = self._request("READ", name, len(into), offset=offset, checksum=checksum)
            expected = {frame.acceptance.checksum}
        count = -(-len(into) // _CHUNK_BYTES)
        checksums = xxhash.xxh3_128()
        for index in range(count):
            self._send(
                credit={"first_ticket": index, "chunks": range(index, min(index + _WINDOW, count))},
                tally={"bytes_by_path": [index * _CHUNK_BYTES]},
            )
            checksums.update(struct.pack("<Q", self._receive_chunk(index, into, offset or 0)))
        if expected - {"", checksums.hexdigest()}:
            raise ConnectionError("the node's copy has been damaged")
        self._send(verdict={"checksum": checksums.hexdigest()})

    def release(self, name: str) -> None:
        self._request("RELEASE", name, 0)

    def _send_chunk(self, ticket: int, offset: int, data: memoryview) -> None:
        part = data[offset : offset + _CHUNK_BYTES]
        if self._shares_memory and os.pwrite(self._file, part, offset) != len(part):
            raise ConnectionError("the node's file is full")
        chunk = {"ticket": ticket, "offset": offset, "size_bytes": len(part)}
        self._send(served=ticket + 1, chunk={**chunk, "checksum": xxhash.xxh3_64_intdigest(part)})
        if not self._shares_memory:
            self._socket.sendall(part)
        timeout = _TIMEOUT_SECONDS * (1 + len(data) // _SYNCED_BYTES_PER_TIMEOUT)
        self._socket.settimeout(timeout)
        self._deadline = time.monotonic() + timeout

    def _receive_chunk(self, index: int, into: memoryview, file_offset: int) -> int:
        """Returns the chunk's checksum."""
        while not (frame := self._next()).HasField("chunk"):
            if frame.HasField("verdict"):
                raise ConnectionError("the node ended the transfer too soon")
        offset = index * _CHUNK_BYTES
        part = into[offset : offset + _CHUNK_BYTES]
        if (frame.chunk.offset, frame.chunk.size_bytes) != (offset, len(part)):
            raise ConnectionError("a chunk came that was not asked for")
        if self._shares_memory:
            os.preadv(self._file, [part], file_offset + offset)
        else:
            self._fill(part)
        if xxhash.xxh3_64_intdigest(part) != frame.chunk.checksum:
            raise ConnectionError("a chunk was damaged on the way")
        self._deadline = time.monotonic() + _TIMEOUT_SECONDS
        return int(frame.chunk.checksum)

    def _request(self, verb: str, name: str, size_bytes: int, **fields: object) -> Message:
        self._transfer += 1
        self._deadline = time.monotonic() + _TIMEOUT_SECONDS
        grant = _grant_for(self._endpoint, verb, name)
        request = {"verb": verb, "buffer": name, "size_bytes": size_bytes, **fields}
        self._send(request={**request, "grant": grant})
        return self._next()

    def _next(self) -> Message:
        """The next frame of the present transfer."""
        while (frame := self._receive()).transfer != self._transfer:
            pass
        if frame.verdict.refusal.code != 0:
            raise Refused(frame.verdict.refusal)
        return frame

    def _send(self, **fields: object) -> None:
        frame = v1.DataFrame(transfer=self._transfer, **fields).SerializeToString()
        self._socket.sendall(struct.pack("<I", len(frame)) + frame)

    def _receive(self) -> Message:
        # A node's heartbeats would keep the socket's own timeout from ever passing.
        if time.monotonic() > self._deadline:
            raise TimeoutError("nothing has moved for too long")
        length = bytearray(4)
        begun = 0
        if self._shares_memory:
            start, files, _, _ = socket.recv_fds(self._socket, 4, 1)
            length[: (begun := len(start))] = start
            for file in files:
                self._replace_file(file)
        self._fill(memoryview(length)[begun:])
        if (size := int.from_bytes(length, "little")) > _MAX_FRAME_BYTES:
            raise ConnectionError("the other end speaks another protocol")
        frame = bytearray(size)
        self._fill(memoryview(frame))
        return v1.DataFrame.FromString(bytes(frame))

    def _fill(self, rest: memoryview) -> None:
        while rest:
            if (count := self._socket.recv_into(rest)) == 0:
                raise ConnectionError("the node closed the connection")
            rest = rest[count:]

    def _replace_file(self, file: int) -> None:
        if self._file >= 0:
            os.close(self._file)
        self._file = file


def _host_id() -> str:
    return xxhash.xxh3_128_hexdigest(Path("/proc/sys/kernel/random/boot_id").read_bytes())


def _dial_local(name: str, other_user: int | None) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(_CONNECT_SECONDS)
        sock.connect("\0" + name)
        _, user, _ = struct.unpack(
            "iII", sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        if user not in (os.geteuid(), other_user):
            raise ConnectionError("the node shares memory only with processes of its own user")
        return sock.dup()


def _dial_tcp(address: str, default_host: str, certificate_hash: bytes) -> socket.socket:
    host, _, port = address.rpartition(":")
    sock = socket.create_connection(
        ((host or default_host).strip("[]"), int(port)), _CONNECT_SECONDS
    )
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not certificate_hash:
        return sock
    # A node signs its own certificate, and is known by the hash that the broker has given.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    secured = context.wrap_socket(sock)
    if hashlib.sha256(secured.getpeercert(binary_form=True) or b"").digest() == certificate_hash:
        return secured
    secured.close()
    raise ConnectionError("it is not the node that the broker named")


def _connect(
    endpoint: Message, default_host: str, tcp_only: bool, on_dialled: OnDialled | None
) -> Peer:
    failures = []
    local = [""] if endpoint.local_socket and not tcp_only else []
    for address in [*local, *endpoint.addresses]:
        peer = None
        try:
            if address:
                sock = _dial_tcp(address, default_host, endpoint.certificate_hash)
            else:
                # On another host, the node's user id may belong to someone else.
                shares = endpoint.HasField("unix_user") and endpoint.host == _host_id()
                sock = _dial_local(endpoint.local_socket, endpoint.unix_user if shares else None)
            peer = Peer(sock, endpoint)
            if on_dialled is not None:
                on_dialled(sock)
            peer.handshake()
            return peer
        except OSError as error:
            failures.append(f"{address or 'its local socket'}: {error}")
            if peer is not None:
                peer.close()
    raise ConnectionError(f"cannot reach the node ({'; '.join(failures) or 'it has no TCP port'})")


@contextmanager
def open_peer(
    endpoint: Message, default_host: str, tcp_only: bool, on_dialled: OnDialled | None = None
) -> Iterator[Peer]:
    """Connects to a node, and turns any failure of the connection into a TransferError."""
    try:
        with closing(_connect(endpoint, default_host, tcp_only, on_dialled)) as peer:
            yield peer
    except errors.EnckeError:
        raise
    except OSError as error:
        raise errors.TransferError(str(error)) from None
