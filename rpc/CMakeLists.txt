# gRPC's own link line names dozens of libraries that its shared objects already bring.
find_library(GRPC_LIBRARY grpc REQUIRED)
find_library(GPR_LIBRARY gpr REQUIRED)

set(on_grpc_or_threads background.cc blocking_channel.cc call.cc connection.cc loop.cc
    reactor.cc server.cc settings.cc standard_services.cc)
encke_library(address SOURCES address.cc USES encke_base)
encke_library(rpc
  SOURCES channel_options.cc destination.cc broker_list.cc status.cc method_router.cc
          ${on_grpc_or_threads}
  USES encke_address encke_base encke_proto encke_trust
  PRIVATE_USES absl::synchronization $<TARGET_NAME_IF_EXISTS:absl::log_globals>
               ${GRPC_LIBRARY} ${GPR_LIBRARY})
encke_replaceable(rpc ${on_grpc_or_threads})
# Clients must not register gRPC's standard messages, since their program may have them too.
set_source_files_properties(server.cc standard_services.cc PROPERTIES UNITY_GROUP server)
