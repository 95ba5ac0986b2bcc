encke_library(client
  SOURCES array.cc client.cc job.cc npy.cc request.cc admin/admin.cc admin/backup.cc
          files/backup_file.cc files/binaries.cc files/sources.cc internal/broker_connection.cc
          internal/buffer_operations.cc internal/buffer_state.cc internal/job_calls.cc
          internal/job_runner.cc internal/job_table.cc internal/job_transfers.cc internal/outputs.cc
          internal/prepared_request.cc internal/reply_stream.cc internal/store_access.cc
  USES encke_base encke_proto encke_transport
  PRIVATE_USES encke_rpc)
# A second batch would parse all the headers again.
set_target_properties(encke_client PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
add_library(Encke::client ALIAS encke_client)
