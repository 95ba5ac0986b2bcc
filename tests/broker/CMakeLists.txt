encke_test(broker
  SOURCES admission_test.cc cohort_test.cc diagnosis_test.cc exploration_test.cc
          implementations_test.cc late_inputs_test.cc lineage_test.cc model_fitter_test.cc
          placement_test.cc
          racing_test.cc replay_test.cc retention_test.cc shares_test.cc simulated_pool.cc simulation_test.cc
  USES encke_broker encke_replay)
# A second batch would parse all the headers again.
set_target_properties(broker_test PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
