encke_library(worker
  SOURCES adverts.cc calibrator.cc cargo.cc confinement.cc copies.cc crew.cc discovery.cc errands.cc
          executor_process.cc experience.cc holdings.cc identity.cc inventory.cc job_buffers.cc
          lane.cc membership.cc mirror_sweeper.cc moves.cc prefetcher.cc probe.cc programs.cc
          rail_errands.cc recent_products.cc scanner.cc session.cc task.cc worker.cc
          drain_monitor.cc known_answers.cc verdicts.cc verifier.cc workarounds.cc
  USES encke_base encke_predictors encke_rpc encke_sandbox encke_schema encke_transport absl::cleanup
       absl::flat_hash_map)
