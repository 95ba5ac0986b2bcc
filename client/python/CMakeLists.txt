# Makes build/python a folder from which the package can be imported as it is in the checkout.
set(package ${PROJECT_BINARY_DIR}/python/encke)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/encke encke/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/encke/${module} ${package}/${module} SYMBOLIC)
endforeach()

file(GLOB protos ${PROJECT_SOURCE_DIR}/proto/encke/v1/*.proto)
add_custom_command(
  OUTPUT ${package}/v1.descriptors
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --include_imports
          --descriptor_set_out=${package}/v1.descriptors encke/v1/broker.proto
  DEPENDS ${protos})
add_custom_target(encke_python ALL DEPENDS ${package}/v1.descriptors)
