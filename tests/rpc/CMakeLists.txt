# gRPC's own definitions of its health and reflection services, which Debian 13 does not package.
find_path(GRPC_PROTO_FOLDER grpc/health/v1/health.proto
          PATHS /usr/share/grpc-proto /usr/local/share/grpc-proto)

encke_test(rpc SOURCES rpc_test.cc USES encke_rpc encke_transport)
target_compile_definitions(rpc_test PRIVATE PROTOC="${Protobuf_PROTOC_EXECUTABLE}"
                                            GRPC_PROTO_FOLDER="${GRPC_PROTO_FOLDER}")
