encke_library(broker
  SOURCES jobs/admission.cc placement/backlog.cc api/backup_service.cc broker.cc store/blob_collector.cc api/buffer_queries.cc
          api/buffer_service.cc api/job_call.cc buffers/catalog.cc scheduler/core.cc placement/scheduling_class.cc placement/eligibility.cc placement/exploration.cc
          placement/candidate.cc placement/fpga_batching.cc access/pool_tuple_acl.cc api/job_service.cc api/kernel_library.cc leader/leader.cc jobs/job_record.cc
          buffers/lineage_recovery.cc scheduler/matchmaker.cc api/model_queries.cc buffers/mover.cc placement/planner.cc placement/device_pool.cc api/job_queries.cc scheduler/speculation.cc
          jobs/retention.cc placement/selector.cc buffers/buffer_collector.cc api/job_waiters.cc
          placement/device_class.cc api/rail_diagnosis.cc scheduler/explaining.cc scheduler/following.cc api/job_listing.cc leader/listening.cc placement/device_loads.cc
          api/model_fitter.cc api/monitor.cc api/rail_service.cc
          buffers/evacuator.cc api/holder_leases.cc access/output_budget.cc store/pool_identity.cc jobs/results.cc store/state_folder.cc
          access/audit.cc access/authentication.cc access/authenticator.cc access/open_calls.cc
          access/request_scheduler.cc access/store_authorizer.cc access/wire_format.cc
          api/token_service.cc access/tuple_acl.cc access/user_quotas.cc access/worker_acl.cc
          cluster/cluster_broker.cc cluster/follower.cc cluster/cluster_store.cc cluster/mirror_manager.cc
          cluster/node.cc cluster/mirror_transfer.cc
  USES encke_base encke_etcd encke_kernels encke_predictors encke_rpc encke_schema encke_storage
       encke_trust encke_tuplespace absl::btree absl::flat_hash_map absl::flat_hash_set)
