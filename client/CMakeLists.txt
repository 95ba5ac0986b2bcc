encke_library(client
  SOURCES array.cc backup_file.cc backups.cc binaries.cc calls.cc client.cc delivery.cc engine.cc
          hold.cc job.cc broker_connection.cc moves.cc npy.cc prepared_request.cc rail_check.cc request.cc shipping.cc
          sources.cc
  USES encke_base encke_proto encke_transport
  PRIVATE_USES encke_rpc)
# A second batch would parse all the headers again.
set_target_properties(encke_client PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
add_library(Encke::client ALIAS encke_client)
