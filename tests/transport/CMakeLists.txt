find_package(nlohmann_json REQUIRED)

# Optimised, unlike the tests: they run under emulation, or over thousands of seeds.
encke_library(test_noise SOURCES noise.cc)
encke_library(test_rail SOURCES simulated_rail.cc simulation.cc USES encke_test_noise encke_transport)
encke_program(transport-node bin SOURCES node.cc
  USES encke_storage encke_test_noise nlohmann_json::nlohmann_json)

encke_test(transport
  SOURCES grants_test.cc link_cipher_test.cc manual_link.cc transfer_test.cc
  USES absl::synchronization encke_rpc encke_storage encke_test_noise)
encke_test(rail_simulation SOURCES simulation_test.cc USES encke_test_rail)
