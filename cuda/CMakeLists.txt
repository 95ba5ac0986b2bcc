# lib/encke/cuda is laid out as NVIDIA's toolkit is, so that a makefile can be pointed at it.
set(home ${PROJECT_BINARY_DIR}/lib/encke/cuda)

# encke_cuda_headers(TEXT NAME...) writes the toolkit's headers of those names.
function(encke_cuda_headers text)
  foreach(name ${ARGN})
    file(CONFIGURE OUTPUT ${home}/include/${name} CONTENT "${text}\n")
  endforeach()
endfunction()
function(encke_cuda_provides own)
  encke_cuda_headers("#include <encke/runtime.cuh>\n#include <encke/${own}.cuh>" ${ARGN})
endfunction()
function(encke_cuda_lacks library)
  encke_cuda_headers("#error \"encke cc does not have ${library}; docs/cuda.md lists what it has\"" ${ARGN})
endfunction()

encke_cuda_headers("#include <encke/runtime.cuh>"
  builtin_types.h channel_descriptor.h cuda_profiler_api.h cuda_runtime.h cuda_runtime_api.h
  device_atomic_functions.h device_functions.h device_launch_parameters.h driver_functions.h
  driver_types.h host_defines.h math_functions.h texture_types.h)
encke_cuda_headers("#include <encke/vectors.cuh>" vector_functions.h vector_types.h)
# Many programs include the driver API's header and use none of it.
encke_cuda_headers("#include <stdint.h>\n#include <stdlib.h>\n#define CUDA_VERSION 13000" cuda.h)
encke_cuda_headers("#include <encke/constants.cuh>" math_constants.h)
encke_cuda_provides(complex cuComplex.h)
encke_cuda_provides(half cuda_bf16.h cuda_fp16.h)
encke_cuda_provides(fp8 cuda_fp8.h)
encke_cuda_provides(groups cooperative_groups.h cooperative_groups/reduce.h cooperative_groups/scan.h)
encke_cuda_provides(cub cub/cub.cuh cub/block/block_reduce.cuh cub/block/block_scan.cuh
                    cub/warp/warp_reduce.cuh cub/warp/warp_scan.cuh)
encke_cuda_lacks(cuBLAS cublas.h cublas_v2.h cublasLt.h cublasXt.h)
encke_cuda_lacks(cuDNN cudnn.h)
encke_cuda_lacks(cuFFT cufft.h cufftXt.h)
encke_cuda_lacks(cuRAND curand.h curand_kernel.h)
encke_cuda_lacks(cuSOLVER cusolverDn.h cusolverSp.h)
encke_cuda_lacks(cuSPARSE cusparse.h cusparse_v2.h)
encke_cuda_lacks(NCCL nccl.h)
encke_cuda_lacks(NVRTC nvrtc.h)
encke_cuda_lacks("graphics interop" cuda_gl_interop.h cuda_egl_interop.h cuda_vdpau_interop.h)
encke_cuda_lacks("tensor cores' mma.h" mma.h)
encke_cuda_lacks(Thrust thrust/device_ptr.h thrust/device_vector.h thrust/host_vector.h)

file(GLOB own_headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} include/encke/*)
foreach(header ${own_headers})
  configure_file(${header} ${home}/${header} COPYONLY)
endforeach()
configure_file(nvcc ${home}/bin/nvcc COPYONLY)
# These are scripts for the linker, since a wheel cannot hold links.
foreach(library cudart cudart_static)
  file(CONFIGURE OUTPUT ${home}/lib64/lib${library}.so CONTENT "INPUT(../../../libencke-cudart.so)\n")
endforeach()
foreach(library cuda cudadevrt)
  file(CONFIGURE OUTPUT ${home}/lib64/lib${library}.so CONTENT "/* Encke has no functions here. */\n")
endforeach()

add_library(encke-cudart SHARED
  runtime/allocation.cc runtime/api.cc runtime/command_stream.cc runtime/copies.cc runtime/device.cc
  runtime/device_memory.cc runtime/hints.cc runtime/host_memory.cc runtime/launch.cc
  runtime/modules.cc runtime/state.cc runtime/streams.cc runtime/textures.cc runtime/timeline.cc
  runtime/transfer.cc)
target_link_libraries(encke-cudart PRIVATE encke_client_user)
target_include_directories(encke-cudart SYSTEM PRIVATE include)
_encke_common(encke-cudart)
_encke_expose_folder(encke-cudart PRIVATE)
target_link_options(encke-cudart PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
set_target_properties(encke-cudart PROPERTIES INSTALL_RPATH $ORIGIN UNITY_BUILD_BATCH_SIZE 0
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
install(TARGETS encke-cudart LIBRARY DESTINATION lib COMPONENT runtime)
install(DIRECTORY ${home} DESTINATION lib/encke USE_SOURCE_PERMISSIONS COMPONENT runtime)

encke_library(cc SOURCES compiler/build.cc compiler/launch_brackets.cc compiler/nvcc_flags.cc
              USES encke_base PRIVATE_USES encke_client encke_kernels)
encke_optimise_lightly(encke_cc)
