# find_package(Encke) gives the target Encke::client.
include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(Protobuf)
include(${CMAKE_CURRENT_LIST_DIR}/EnckeTargets.cmake)
