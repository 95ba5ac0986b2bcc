add_library(fake_cuda SHARED cubin.cc fake_cuda.cc fake_cuda_kernels.cc)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake-cuda)
target_include_directories(fake_cuda PRIVATE ${PROJECT_BINARY_DIR}/views/executor-cuda
                           ${PROJECT_SOURCE_DIR})
target_compile_options(fake_cuda PRIVATE ${ENCKE_WARNINGS})

foreach(shim gpu_opencl lazy_opencl vendor_opencl)
  add_library(${shim} MODULE ${shim}.cc)
  set_target_properties(${shim} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_definitions(${shim} PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_compile_options(${shim} PRIVATE ${ENCKE_WARNINGS})
endforeach()

encke_test(executor
  SOURCES build_cache_test.cc commands_test.cc cuda_api_test.cc cuda_gpu_test.cc cuda_test.cc
          harness.cc local_size_tuner_test.cc opencl_test.cc staging_test.cc
  USES encke_cuda
  NEEDS encke-executor-cuda encke-executor-opencl fake_cuda)

find_path(ENCKE_CUDA_INCLUDE nvrtc.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(ENCKE_CUDA_INCLUDE)
  target_include_directories(executor_test SYSTEM PRIVATE ${ENCKE_CUDA_INCLUDE})
endif()
