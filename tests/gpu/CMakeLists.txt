encke_test(gpu SOURCES gpu_test.cc USES encke_bench encke_client
  NEEDS encke encke-reader encke-executor-opencl encke-executor-cuda)
