"""A pool as a program in another language sees it: stock gRPC over TLS, and frames on a socket."""

import base64
import functools
import queue
import socket
import ssl
import struct
import subprocess
from contextlib import contextmanager

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness import ROOT
from local_pool import TIMEOUT_SECONDS

SERVICES = ["encke.v1.Broker", "encke.v1.TupleSpace"]


@functools.cache
def schema():
    command = ["protoc", f"-I{ROOT}/proto", "--include_imports", "-o/dev/stdout"]
    described = subprocess.check_output(
        [*command, "encke/v1/broker.proto", "encke/v1/commands.proto"]
    )
    types = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(described).file:
        types.Add(file)
    return message_factory.MessageFactory(types)


def message(type_name, /, **fields):
    descriptor = schema().pool.FindMessageTypeByName(f"encke.v1.{type_name}")
    return schema().GetPrototype(descriptor)(**fields)


def packed(type_name, /, **fields):
    value = message(type_name, **fields).SerializeToString()
    return {"type_url": f"type.googleapis.com/encke.v1.{type_name}", "value": value}


def methods():
    services = (schema().pool.FindServiceByName(name) for name in SERVICES)
    return {method.name: method for service in services for method in service.methods}


def outcome(action):
    """The name of the status with which `action` ends."""
    try:
        action()
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


class Caller:
    """Trusts the authority in `trusted`, which is a token, and shows `token`, if there is one."""

    def __init__(self, address, trusted, token, options=()):
        der = base64.urlsafe_b64decode(trusted.split(".")[3] + "==")
        authority = grpc.ssl_channel_credentials(ssl.DER_cert_to_PEM_cert(der).encode())
        options = [("grpc.ssl_target_name_override", "broker.encke"), *options]
        self.channel = grpc.secure_channel(address, authority, options)
        self.headers = [("authorization", f"Bearer {token}")] if token else []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()

    def stream(self, name, requests):
        """A request is a message's fields, or its encoding."""
        method = methods()[name]

        def encode(request):
            if isinstance(request, bytes):
                return request
            return schema().GetPrototype(method.input_type)(**request).SerializeToString()

        stub = self.channel.stream_stream(
            f"/{method.containing_service.full_name}/{name}",
            encode,
            schema().GetPrototype(method.output_type).FromString,
        )
        return stub(iter(requests), timeout=TIMEOUT_SECONDS, metadata=self.headers)

    def call(self, method, /, **fields):
        """The first reply, or None."""
        replies = self.stream(method, [fields])
        try:
            return next(replies, None)
        finally:
            replies.cancel()


class Session:
    def __init__(self, caller):
        self.requests = queue.SimpleQueue()
        self.batches = caller.stream("Session", iter(self.requests.get, None))
        self.batches.add_callback(lambda: self.requests.put(None))
        self.events = (event for batch in self.batches for event in batch.events)
        self.tag = 0

    def ask(self, **request):
        self.tag += 1
        self.requests.put({"requests": [{"tag": self.tag, **request}]})
        return next(event for event in self.events if event.tag == self.tag)

    def status(self, **request):
        code = self.ask(**request).refusal.code
        return next(known.name for known in grpc.StatusCode if known.value[0] == code)

    def apply(self, *operations):
        return self.status(transaction={"operations": operations})

    def lease(self):
        return self.ask(lease={"ttl_seconds": 600}).lease.lease


def ask_node(endpoint, **request):
    """Makes one request on a node's data path, and gives its refusal, or an empty text."""
    with asking_node(endpoint, **request) as refusal:
        return refusal


@contextmanager
def asking_node(endpoint, **request):
    """The same, but the connection stays open."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    host, _, port = endpoint.addresses[0].rpartition(":")
    plain = socket.create_connection((host, int(port)), TIMEOUT_SECONDS)
    with context.wrap_socket(plain) as link, link.makefile("rb") as incoming:

        def exchange(**fields):
            data = message("DataFrame", **fields).SerializeToString()
            link.sendall(struct.pack("<I", len(data)) + data)
            (size,) = struct.unpack("<I", incoming.read(4))
            return message("DataFrame").FromString(incoming.read(size))

        exchange(hello={"node": endpoint.node, "session": f"s{link.getsockname()[1]}", "epoch": 1})
        yield exchange(transfer=1, request=request).verdict.refusal.message
