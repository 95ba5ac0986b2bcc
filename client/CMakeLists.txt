encke_library(client
  SOURCES array.cc client.cc context.cc job.cc npy.cc request.cc shared_array.cc admin/admin.cc
          admin/backup.cc
          files/backup_file.cc files/binaries.cc files/sources.cc internal/broker_connection.cc
          internal/batch_calls.cc
          internal/buffer_operations.cc internal/buffer_state.cc internal/job_calls.cc
          internal/job_runner.cc internal/job_table.cc internal/job_transfers.cc internal/outputs.cc
          internal/prepared_request.cc internal/reply_stream.cc internal/store_access.cc
          internal/chains/chain_fuser.cc internal/chains/chain_link.cc
          internal/chains/fused_sequence.cc
          internal/contexts/checkpoint.cc internal/contexts/command_link.cc
          internal/contexts/context_driver.cc internal/contexts/context_engine.cc
          internal/contexts/event_pump.cc internal/contexts/host_bytes.cc
          internal/contexts/kernel_needs.cc internal/contexts/launch_command.cc
          internal/contexts/replay_log.cc internal/contexts/reservation_client.cc
          internal/direct/direct_job.cc internal/direct/direct_jobs.cc internal/direct/job_kinds.cc
          internal/direct/job_recorder.cc internal/direct/job_reservation.cc
  USES encke_base encke_proto encke_transport
  PRIVATE_USES encke_binding encke_rpc)
# A second batch would parse all the headers again.
set_target_properties(encke_client PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
add_library(Encke::client ALIAS encke_client)
