encke_program(saxpy_client examples SOURCES saxpy_client.cc USES encke_client)
encke_program(saxpy_context examples SOURCES saxpy_context.cc USES encke_client)
encke_program(heat_opencl examples SOURCES heat_opencl.cc USES OpenCL::OpenCL)
target_compile_definitions(heat_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
