encke_test(broker
  SOURCES simulated_pool.cc
          api/model_fitter_test.cc api/rail_diagnosis_test.cc
          buffers/lineage_recovery_test.cc
          cluster/mirror_manager_test.cc
          contexts/context_tracker_test.cc
          jobs/submission_test.cc jobs/job_state_test.cc jobs/retention_test.cc
          placement/device_class_test.cc placement/device_choice_test.cc placement/fair_share_test.cc
          placement/placement_test.cc placement/replay_test.cc placement/variants_test.cc
          scheduler/late_inputs_test.cc scheduler/simulation_test.cc scheduler/speculation_test.cc
  USES encke_broker encke_replay)
# A second batch would parse all the headers again.
set_target_properties(broker_test PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
