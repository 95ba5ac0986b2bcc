find_package(OpenCL REQUIRED)

encke_program(encke-bench-busy bench
  SOURCES direct_cuda.cc direct_opencl.cc main.cc
  USES encke_bench encke_cuda OpenCL::OpenCL)
target_compile_definitions(encke-bench-busy PRIVATE CL_TARGET_OPENCL_VERSION=120)
encke_optimise_lightly(encke-bench-busy)
