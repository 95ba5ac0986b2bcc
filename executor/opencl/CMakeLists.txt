encke_program(encke-executor-opencl libexec/encke
  SOURCES api.cc backend.cc compiler.cc devices.cc extras.cc images.cc kernel.cc launcher.cc
          line_directives.cc memory.cc memory_arguments.cc parameters.cc queue.cc whole_program.cc
  USES encke_executor OpenCL::OpenCL)
target_compile_definitions(encke-executor-opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
