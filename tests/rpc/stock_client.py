"""Asks a server for its health and its services with Python's gRPC, and prints the answers.

usage: stock_client.py ADDRESS FOLDER, where FOLDER holds protoc's Python for both services.
"""

import sys

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool


def main() -> None:
    address, folder = sys.argv[1:]
    sys.path.insert(0, folder)
    import health_pb2
    import reflection_pb2

    channel = grpc.insecure_channel(address)
    check = channel.unary_unary(
        "/grpc.health.v1.Health/Check",
        health_pb2.HealthCheckRequest.SerializeToString,
        health_pb2.HealthCheckResponse.FromString,
    )
    for service in ("", "encke.v1.Broker", "absent"):
        try:
            reply = check(health_pb2.HealthCheckRequest(service=service), timeout=60)
            answer = health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status)
        except grpc.RpcError as error:
            answer = error.code().name
        print(f"health of '{service}': {answer}")

    reflect = channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
        reflection_pb2.ServerReflectionRequest.SerializeToString,
        reflection_pb2.ServerReflectionResponse.FromString,
    )

    def ask(**question):
        (reply,) = reflect(iter([reflection_pb2.ServerReflectionRequest(**question)]), timeout=60)
        return reply

    for service in ask(list_services="*").list_services_response.service:
        pool = descriptor_pool.DescriptorPool()
        files = ask(file_containing_symbol=service.name).file_descriptor_response
        waiting = [
            descriptor_pb2.FileDescriptorProto.FromString(f) for f in files.file_descriptor_proto
        ]
        added = set()
        while waiting:
            ready = next(file for file in waiting if added.issuperset(file.dependency))
            pool.Add(ready)
            added.add(ready.name)
            waiting.remove(ready)
        for method in pool.FindServiceByName(service.name).methods:
            print(method.full_name, "takes", method.input_type.full_name)
    print("absent symbol:", ask(file_containing_symbol="absent").error_response.error_code)


if __name__ == "__main__":
    main()
