find_package(nlohmann_json REQUIRED)

# Optimised, unlike the tests: they run under emulation, or over thousands of seeds.
encke_library(test_noise SOURCES noise.cc)
encke_library(test_rail SOURCES null_rail.cc simulated_rail.cc simulation.cc
  USES encke_test_noise encke_transport PkgConfig::openssl)
encke_program(encke-bench-engine bench SOURCES engine_bench.cc USES encke_test_rail)
encke_program(transport-node bin SOURCES node.cc
  USES encke_storage encke_test_noise nlohmann_json::nlohmann_json)

add_library(fake_dma_buf MODULE fake_dma_buf.cc)
set_target_properties(fake_dma_buf PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(fake_dma_buf PRIVATE ${ENCKE_WARNINGS})
target_link_libraries(fake_dma_buf PRIVATE ibverbs)

encke_test(transport
  SOURCES chunk_workers_test.cc grants_test.cc link_cipher_test.cc manual_link.cc
          rdma_address_test.cc transfer_test.cc
  USES absl::synchronization encke_rpc encke_storage encke_test_rail)
encke_test(rail_simulation SOURCES simulation_test.cc USES encke_test_rail)
