cmake_minimum_required(VERSION 3.25)
project(Encke VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(proto)
add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(worker/executor)
add_subdirectory(worker/opencl)
add_subdirectory(worker/cuda)

option(ENCKE_TESTS "Build the tests" ON)
if(ENCKE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
