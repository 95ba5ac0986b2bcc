encke_library(worker
  SOURCES worker.cc
          buffers/data_addresses.cc buffers/drain_monitor.cc buffers/input_gatherer.cc buffers/job_buffers.cc
          buffers/mirror_collector.cc buffers/moves.cc buffers/prefetcher.cc buffers/task_context.cc
          contexts/context_executor.cc contexts/context_server.cc contexts/context_session.cc
          contexts/slicer.cc contexts/transfer_store.cc contexts/usage_meter.cc
          control/assignment_table.cc control/broker_session.cc control/copy_publisher.cc
          control/device_publisher.cc control/membership.cc control/model_store.cc control/task.cc
          devices/calibrator.cc devices/device_scanner.cc devices/discovery.cc
          devices/known_answers.cc devices/verifier.cc
          executors/builtin_kernels.cc executors/confinement.cc executors/device_checksums.cc
          executors/executor_process.cc executors/workarounds.cc
          run/attempt_batch.cc run/attempt_runner.cc
          run/device_health.cc run/device_queue.cc run/device_registry.cc
          run/device_turns.cc run/executor_pool.cc run/input_preloader.cc run/program_fetcher.cc
          run/recent_products.cc
          run/run_sample.cc run/trial_runner.cc
  USES encke_base encke_binding encke_predictors encke_rpc encke_sandbox encke_schema encke_storage
       encke_tuning_space absl::cleanup absl::flat_hash_map)
