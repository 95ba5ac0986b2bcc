# It has one thread, on stacks that the thread sanitizer does not know.
if(ENCKE_SANITIZE STREQUAL "thread")
  return()
endif()

# runtime.cc and rpc.cc take the place of the real clock, log, threads and gRPC.
encke_test(simulation
  SOURCES auditor.cc fake_etcd.cc network.cc rpc.cc runtime.cc scenario.cc simulation_test.cc
          users.cc workers.cc world.cc
  USES encke_broker encke_worker
  NEEDS encke-reader)
set_target_properties(simulation_test PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
