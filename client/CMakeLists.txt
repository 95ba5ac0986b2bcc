encke_library(client
  SOURCES array.cc files/backup_file.cc admin/backup.cc files/binaries.cc internal/reply_stream.cc client.cc internal/outputs.cc internal/job_runner.cc
          internal/buffer_state.cc job.cc internal/broker_connection.cc internal/buffer_operations.cc npy.cc internal/prepared_request.cc admin/admin.cc request.cc internal/job_transfers.cc
          files/sources.cc
  USES encke_base encke_proto encke_transport
  PRIVATE_USES encke_rpc)
# A second batch would parse all the headers again.
set_target_properties(encke_client PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
add_library(Encke::client ALIAS encke_client)
