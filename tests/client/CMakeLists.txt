encke_test(client
  SOURCES array_test.cc pipeline_test.cc pool_test.cc request_test.cc
  USES encke_bench NEEDS encke)
