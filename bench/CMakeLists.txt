encke_library(bench
  SOURCES bench.cc chain.cc daemon.cc local_pool.cc
  USES encke_base encke_client
  PRIVATE_USES encke_rpc)
