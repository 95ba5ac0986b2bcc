encke_test(storage
  SOURCES buffer_cache_test.cc damage_test.cc stores_test.cc
  USES encke_storage encke_test_noise)
