encke_test(client
  SOURCES array_test.cc pipeline_test.cc pool_test.cc request_test.cc
  USES encke_bench NEEDS encke)
encke_test(context
  SOURCES context_recovery_test.cc context_test.cc direct_jobs_test.cc fused_chains_test.cc
          replay_log_test.cc tiny_jobs_test.cc
  USES encke_bench NEEDS encke)
