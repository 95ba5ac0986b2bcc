encke_library(base
  SOURCES buffer_owners.cc channel.cc clock.cc disk.cc fd.cc files.cc folder_lock.cc framing.cc
          host_memory.cc ids.cc limits.cc log.cc log_format.cc mapping.cc numpy_types.cc process.cc quota.cc
          text.cc thread_pool.cc units.cc wire_format.cc
  USES absl::status absl::statusor absl::strings absl::str_format absl::time absl::span
       absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::btree protobuf::libprotobuf
       Threads::Threads
  PRIVATE_USES PkgConfig::xxhash nlohmann_json::nlohmann_json)
target_compile_definitions(encke_base PUBLIC ENCKE_VERSION="${PROJECT_VERSION}")
encke_replaceable(base clock.cc log.cc)
