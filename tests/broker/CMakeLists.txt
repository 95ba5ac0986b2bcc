encke_test(broker
  SOURCES admission_test.cc lineage_test.cc placement_test.cc retention_test.cc
          simulated_pool.cc simulation_test.cc
  USES encke_broker)
