encke_test(rpc SOURCES rpc_test.cc USES encke_rpc)
target_compile_definitions(rpc_test PRIVATE PROTOC="${Protobuf_PROTOC_EXECUTABLE}"
                                            GRPC_PROTO_FOLDER="${GRPC_PROTO_FOLDER}")
