encke_library(broker
  SOURCES admission.cc backlog.cc backups.cc broker.cc buffer_keeper.cc buffer_queries.cc
          buffer_service.cc caller.cc catalog.cc core.cc demand.cc eligibility.cc exploration.cc
          fitness.cc grouping.cc guard.cc job_service.cc kernel_library.cc leader.cc ledger.cc
          lineage.cc matchmaker.cc model_queries.cc mover.cc planner.cc pool.cc queries.cc racing.cc
          retention.cc selector.cc sweeper.cc waiters.cc
          cohort.cc diagnosis.cc explaining.cc following.cc job_listing.cc listening.cc loads.cc
          model_fitter.cc monitor.cc rail_service.cc
          evacuator.cc holder_leases.cc output_budget.cc pool_identity.cc results.cc state_folder.cc
          access/audit.cc access/authentication.cc access/gate.cc access/open_calls.cc
          access/request_scheduler.cc access/store_doorman.cc access/wire_format.cc
          access/token_service.cc access/tuple_rules.cc access/usage.cc access/worker_rules.cc
          cluster/cluster_broker.cc cluster/follower.cc cluster/mirrored_store.cc cluster/mirrors.cc
          cluster/node.cc cluster/porter.cc
  USES encke_base encke_etcd encke_kernels encke_predictors encke_rpc encke_schema encke_transport
       encke_trust encke_tuplespace absl::btree absl::flat_hash_map absl::flat_hash_set)
