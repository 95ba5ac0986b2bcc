encke_library(storage
  SOURCES buffer_cache.cc buffer_file.cc disk_store.cc memory_store.cc mirror_store.cc
          region_allocator.cc
  USES encke_transport)
