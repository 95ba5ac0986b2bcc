encke_program(opencl-threads tests SOURCES threads.cc USES OpenCL::OpenCL Threads::Threads)
target_compile_definitions(opencl-threads PRIVATE CL_TARGET_OPENCL_VERSION=120)

add_library(other-libraries MODULE other_libraries.cc)
set_target_properties(other-libraries PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
