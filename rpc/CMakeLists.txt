# gRPC's own link line names dozens of libraries that its shared objects already bring.
find_library(GRPC_LIBRARY grpc REQUIRED)
find_library(GRPCPP_LIBRARY grpc++ REQUIRED)
find_library(GPR_LIBRARY gpr REQUIRED)
find_path(GRPC_PROTO_FOLDER grpc/health/v1/health.proto
          PATHS /usr/share/grpc-proto /usr/local/share/grpc-proto REQUIRED)

# The messages of the health and reflection services.
set(names grpc/health/v1/health grpc/reflection/v1alpha/reflection)
list(TRANSFORM names APPEND .proto OUTPUT_VARIABLE protos)
list(TRANSFORM names APPEND .pb.cc OUTPUT_VARIABLE sources)
list(TRANSFORM names APPEND .pb.h OUTPUT_VARIABLE headers)
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc -I ${GRPC_PROTO_FOLDER} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${protos})
add_custom_target(encke_grpc_proto_headers DEPENDS ${headers})
add_dependencies(encke_proto_headers encke_grpc_proto_headers)

add_library(encke_grpc_proto STATIC ${sources})
add_dependencies(encke_grpc_proto encke_grpc_proto_headers)
set_target_properties(encke_grpc_proto PROPERTIES UNITY_BUILD OFF)
target_compile_options(encke_grpc_proto PRIVATE -Wno-deprecated-declarations)
target_include_directories(encke_grpc_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(encke_grpc_proto PUBLIC protobuf::libprotobuf)

set(on_grpc_or_threads background.cc blocking_channel.cc call.cc connection.cc echo.cc loop.cc
    reactor.cc server.cc settings.cc standard_services.cc)
encke_library(address SOURCES address.cc USES encke_base)
encke_library(rpc
  SOURCES channel_options.cc destination.cc rota.cc status.cc switchboard.cc
          ${on_grpc_or_threads}
  USES encke_address encke_base encke_proto encke_trust
  PRIVATE_USES encke_grpc_proto absl::synchronization ${GRPCPP_LIBRARY} ${GRPC_LIBRARY}
               ${GPR_LIBRARY})
encke_replaceable(rpc ${on_grpc_or_threads})
