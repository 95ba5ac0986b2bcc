encke_library(bench
  SOURCES bench.cc chain.cc daemon.cc local_pool.cc
  USES encke_base encke_client
  PRIVATE_USES encke_rpc)

add_subdirectory(replay)

encke_program(encke-bench-cluster bench SOURCES cluster.cc USES encke_client encke_etcd)

find_package(benchmark REQUIRED)
encke_program(encke-bench-predictors bench
  SOURCES predictors.cc
  USES encke_predictors benchmark::benchmark_main)
