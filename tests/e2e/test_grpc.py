"""A stock gRPC client that has none of Encke's .proto files can use a broker."""

import subprocess
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from local_pool import TIMEOUT_SECONDS

STANDARD_FOLDER = Path("/usr/share/grpc-proto")
STANDARD_PROTOS = ["grpc/health/v1/health.proto", "grpc/reflection/v1alpha/reflection.proto"]
TOO_LARGE = {"zeros": True, "size_bytes": 8 << 20}


class Client:
    def __init__(self, channel):
        self.channel = channel
        self.types = descriptor_pool.DescriptorPool()
        self.factory = message_factory.MessageFactory(self.types)

    def learn(self, files):
        """Adds file descriptors, each after those that it imports."""
        pending = {file.name: file for file in files}

        def add(name):
            if file := pending.pop(name, None):
                for dependency in file.dependency:
                    add(dependency)
                self.types.Add(file)

        for name in list(pending):
            add(name)

    def call(self, service_name, method_name, **fields):
        """Sends one message, and gives the first in reply."""
        method = self.types.FindServiceByName(service_name).methods_by_name[method_name]
        request = self.factory.GetPrototype(method.input_type)(**fields)
        stub = self.channel.stream_stream(f"/{service_name}/{method_name}")
        reply = next(stub(iter([request.SerializeToString()]), timeout=TIMEOUT_SECONDS))
        return self.factory.GetPrototype(method.output_type).FromString(reply)

    def reflect(self, **fields):
        service = "grpc.reflection.v1alpha.ServerReflection"
        return self.call(service, "ServerReflectionInfo", **fields)


@pytest.fixture
def client(shared):
    if not STANDARD_FOLDER.exists():
        pytest.skip("a stock client needs gRPC's own .proto files, from the package grpc-proto")
    compile_protos = ["protoc", f"-I{STANDARD_FOLDER}", "-o/dev/stdout", *STANDARD_PROTOS]
    standard = descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(compile_protos))
    with grpc.insecure_channel(shared.environment["ENCKE_BROKER"]) as channel:
        connected = Client(channel)
        connected.learn(standard.file)
        yield connected


def test_health(client):
    for name in ("", "encke.v1.Broker", "encke.v1.TupleSpace"):
        reply = client.call("grpc.health.v1.Health", "Check", service=name)
        assert reply.status == reply.SERVING
    with pytest.raises(grpc.RpcError) as raised:
        client.call("grpc.health.v1.Health", "Check", service="no.Such")
    assert raised.value.code() == grpc.StatusCode.NOT_FOUND


def submit(client, text, arrays, **fields):
    files = client.reflect(file_containing_symbol="encke.v1.Broker").file_descriptor_response
    client.learn(map(descriptor_pb2.FileDescriptorProto.FromString, files.file_descriptor_proto))
    return client.call(
        "encke.v1.Broker",
        "Submit",
        source={"api": "API_OPENCL", "files": [{"name": "kernel.cl", "text": text}]},
        launch={"global": [4]},
        arguments=[{"name": name, "array": array} for name, array in arrays.items()],
        **fields,
    )


def test_reflection_is_enough_to_run_a_kernel(client):
    services = client.reflect(list_services="").list_services_response.service
    assert {"encke.v1.Broker", "encke.v1.TupleSpace"} <= {service.name for service in services}
    text = b"kernel void square(global int* x) { x[get_global_id(0)] *= x[get_global_id(0)]; }"
    job = submit(client, text, {"x": {"data": np.arange(4, dtype=np.int32).tobytes()}})
    assert job.state == job.SUCCEEDED
    assert np.frombuffer(job.outputs[0].array.data, np.int32).tolist() == [0, 1, 4, 9]


def test_a_job_whose_only_output_cannot_be_returned_is_refused(client):
    text = b"kernel void fill(global int* y) { y[get_global_id(0)] = 7; }"
    with pytest.raises(grpc.RpcError) as raised:
        submit(client, text, {"y": TOO_LARGE})
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "`y` is 8 MiB" in raised.value.details()
    job = submit(client, text, {"y": TOO_LARGE}, keep=["y"])
    assert job.state == job.SUCCEEDED and [kept.name for kept in job.kept] == ["y"]


def test_a_large_scratch_buffer_does_not_hinder_a_small_output(client):
    text = b"""kernel void relay(global int* scratch, global int* y) {
        int i = get_global_id(0); scratch[i] = i; y[i] = scratch[i] + 1; }"""
    job = submit(client, text, {"scratch": TOO_LARGE, "y": {"data": bytes(16)}})
    (output,) = job.outputs
    assert np.frombuffer(output.array.data, np.int32).tolist() == [1, 2, 3, 4]


def test_a_malformed_message_is_refused_and_the_broker_goes_on(shared, client):
    with pytest.raises(grpc.RpcError) as raised:
        client.channel.unary_unary("/encke.v1.Broker/Submit")(b"\xff" * 9, timeout=TIMEOUT_SECONDS)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    shared.run_count()
