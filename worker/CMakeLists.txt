encke_library(worker
  SOURCES control/device_publisher.cc devices/calibrator.cc buffers/input_gatherer.cc executors/confinement.cc control/copy_publisher.cc devices/discovery.cc buffers/broker_calls.cc
          executors/executor_process.cc control/model_store.cc control/assignment_table.cc control/identity.cc run/device_registry.cc buffers/job_buffers.cc
          run/device_queue.cc control/membership.cc buffers/mirror_collector.cc buffers/moves.cc buffers/prefetcher.cc executors/probe.cc run/program_fetcher.cc
          buffers/rail_check.cc run/recent_products.cc devices/device_scanner.cc control/broker_session.cc control/task.cc worker.cc
          buffers/drain_monitor.cc devices/known_answers.cc devices/verdicts.cc devices/verifier.cc executors/workarounds.cc
  USES encke_base encke_predictors encke_rpc encke_sandbox encke_schema encke_storage absl::cleanup
       absl::flat_hash_map)
