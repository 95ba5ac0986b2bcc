# The loader opens libencke-opencl.so, which opens the core beside it. entry.cc says why.
set(core api.cc build_options.cc context.cc device.cc event.cc executable.cc image.cc kernel.cc
    launch.cc map.cc memory.cc object.cc pixels.cc pool.cc profiling.cc program.cc program_binary.cc
    queue.cc rectangle.cc sampler.cc scheduler.cc transfers.cc virtual_device.cc)
add_library(encke-opencl-core MODULE ${core})
target_link_libraries(encke-opencl-core PRIVATE encke_client_user)
set_target_properties(encke-opencl-core PROPERTIES INSTALL_RPATH $ORIGIN/.. UNITY_BUILD_BATCH_SIZE 0)
add_library(encke-opencl MODULE entry.cc)
add_dependencies(encke-opencl encke-opencl-core)

foreach(target encke-opencl encke-opencl-core)
  _encke_common(${target})
  _encke_expose_folder(${target} PRIVATE)
  target_compile_definitions(${target} PRIVATE CL_TARGET_OPENCL_VERSION=300)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/encke)
endforeach()
