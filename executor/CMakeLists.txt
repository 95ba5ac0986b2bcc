encke_library(executor
  SOURCES arguments.cc build_cache.cc command_runner.cc context_memory.cc failure.cc geometry.cc
          guarded_pages.cc job_runner.cc kernel_cache.cc local_size_tuner.cc preloader.cc
          queued_call.cc reporter.cc
          resident_buffers.cc schedule.cc serve.cc staging.cc
  USES encke_base encke_sandbox encke_schema absl::flat_hash_map absl::node_hash_map)
