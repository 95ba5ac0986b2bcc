set(names v1/access v1/batch v1/broker v1/buffer v1/cluster v1/commands v1/context v1/device
          v1/failure v1/job v1/kernel v1/model v1/overview v1/rails v1/transport v1/tuning v1/tuples
          v1/usage internal/executor internal/fabric internal/log internal/worker_state)
list(TRANSFORM names PREPEND encke/)
list(APPEND names etcd/api grpc/health grpc/reflection)
list(TRANSFORM names APPEND .proto OUTPUT_VARIABLE protos)
list(TRANSFORM names APPEND .pb.cc OUTPUT_VARIABLE sources)
list(TRANSFORM names APPEND .pb.h OUTPUT_VARIABLE headers)

add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${protos}
  DEPENDS ${protos})
add_custom_target(encke_proto_headers DEPENDS ${headers})

add_library(encke_proto STATIC ${sources})
set_target_properties(encke_proto PROPERTIES UNITY_BUILD OFF)
target_include_directories(encke_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(encke_proto PUBLIC protobuf::libprotobuf)

encke_library(schema SOURCES assignment.cc schema.cc USES encke_base encke_proto)
