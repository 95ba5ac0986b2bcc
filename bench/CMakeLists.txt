find_library(GRPCPP_LIBRARY grpc++ REQUIRED)

encke_library(bench
  SOURCES bench.cc chain.cc daemon.cc echo.cc local_pool.cc
  USES encke_base encke_client
  PRIVATE_USES encke_rpc absl::synchronization ${GRPCPP_LIBRARY} ${GRPC_LIBRARY} ${GPR_LIBRARY})

# The Python package has `encke bench`, but none of the other benchmarks.
if(SKBUILD)
  return()
endif()

add_subdirectory(busy)
add_subdirectory(replay)
add_subdirectory(scale)

encke_program(encke-bench-cluster bench SOURCES cluster.cc USES encke_client encke_etcd)

pkg_check_modules(starpu IMPORTED_TARGET starpu-1.3)
if(starpu_FOUND)
  encke_program(starpu-peer bench SOURCES peers/starpu_peer.cc USES PkgConfig::starpu OpenCL)
  set_target_properties(starpu-peer PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

find_package(benchmark REQUIRED)
encke_program(encke-bench-predictors bench
  SOURCES predictors.cc
  USES encke_predictors benchmark::benchmark_main)

# No test runs these. ./dev builds each for its benchmark, and the linters see them all the same.
set_target_properties(encke-bench-cluster encke-bench-predictors encke-bench-scale
                      PROPERTIES EXCLUDE_FROM_ALL ON)
