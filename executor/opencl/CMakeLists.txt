find_package(OpenCL REQUIRED)

encke_program(encke-executor-opencl libexec/encke
  SOURCES api.cc backend.cc commands.cc devices.cc extras.cc images.cc kernel.cc
          line_directives.cc parameters.cc
  USES encke_executor OpenCL::OpenCL)
target_compile_definitions(encke-executor-opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
