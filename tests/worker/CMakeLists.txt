encke_test(worker
  SOURCES buffers/input_gatherer_test.cc
          contexts/slicer_test.cc
          control/assignment_table_test.cc
          devices/discovery_test.cc
          run/device_health_test.cc run/executor_pool_test.cc run/input_preloader_test.cc
          run/run_sample_test.cc
  USES encke_worker NEEDS encke-executor-cuda encke-executor-opencl fake_cuda)
