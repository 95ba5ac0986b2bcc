encke_library(broker
  SOURCES broker.cc ports.cc requests.cc
          access/audit.cc access/authentication.cc access/call_interceptor.cc access/open_calls.cc
          access/output_budget.cc access/pool_tuple_acl.cc access/request_scheduler.cc
          access/store_authorizer.cc access/tuple_acl.cc access/user_quotas.cc
          api/backup_service.cc api/batches.cc api/buffer_queries.cc api/buffer_service.cc
          api/context_queries.cc api/context_service.cc api/holder_leases.cc
          api/job_call.cc api/job_queries.cc api/job_service.cc api/job_waiters.cc
          api/kernel_library.cc api/lost_workers.cc api/model_fitter.cc api/model_queries.cc
          api/monitor.cc api/rail_diagnosis.cc api/rail_service.cc api/token_service.cc
          api/trial_claims.cc api/trial_preparer.cc api/tuner.cc api/tuning_records.cc
          api/tuning_search.cc api/usage_accounts.cc
          buffers/buffer_collector.cc buffers/catalog.cc buffers/evacuator.cc
          buffers/lineage_recovery.cc buffers/mover.cc
          cluster/cluster_member.cc cluster/cluster_store.cc cluster/follower.cc
          cluster/mirror_manager.cc cluster/mirror_transfer.cc
          contexts/context_planner.cc contexts/context_record.cc contexts/context_tracker.cc
          contexts/program_history.cc contexts/reserve_request.cc
          jobs/submission.cc jobs/job_explainer.cc jobs/job_inputs.cc jobs/job_outcomes.cc
          jobs/job_record.cc jobs/job_tracker.cc jobs/results.cc jobs/retention.cc
          jobs/tuning_request.cc
          leader/leader.cc
          placement/backlog.cc placement/backlog_planner.cc placement/candidate.cc
          placement/device_class.cc placement/device_loads.cc placement/device_pool.cc
          placement/eligibility.cc placement/device_choice.cc placement/matchmaker.cc
          placement/job_planner.cc placement/scheduling_class.cc placement/selector_expression.cc
          placement/tuning_table.cc
          scheduler/core.cc scheduler/prefetches.cc scheduler/scheduler.cc scheduler/stragglers.cc
          store/blob_collector.cc store/state_folder.cc
  USES encke_base encke_etcd encke_kernels encke_predictors encke_rpc encke_schema encke_storage
       encke_trust encke_tuning encke_tuplespace absl::btree absl::flat_hash_map absl::flat_hash_set)
