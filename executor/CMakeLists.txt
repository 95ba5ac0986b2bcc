encke_library(executor
  SOURCES arguments.cc build_cache.cc failure.cc geometry.cc kernel_cache.cc reporter.cc
          resident_buffers.cc schedule.cc serve.cc staging.cc
  USES encke_base encke_sandbox encke_schema absl::flat_hash_map)
