encke_library(client
  SOURCES array.cc client.cc context.cc job.cc npy.cc program_pool.cc program_settings.cc request.cc
          shared_array.cc admin/admin.cc admin/backup.cc
          files/backup_file.cc files/binaries.cc files/sources.cc internal/broker_connection.cc
          internal/batch_calls.cc
          internal/buffer_operations.cc internal/buffer_state.cc internal/job_calls.cc
          internal/job_runner.cc internal/job_table.cc internal/job_transfers.cc internal/outputs.cc
          internal/prepared_request.cc internal/reply_stream.cc internal/store_access.cc
          internal/tuning_search.cc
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
  PRIVATE_USES encke_binding encke_rpc encke_tuning_space PkgConfig::openssl)
# A second batch would parse all the headers again.
set_target_properties(encke_client PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
add_library(Encke::client ALIAS encke_client)

# The client with all of Encke's that it needs, as one library. The Python module, the OpenCL
# driver and the CUDA runtime use it, since protobuf ends a process that has two copies of the same messages.
file(CONFIGURE OUTPUT nothing.cc CONTENT "")
add_library(encke_shared_client SHARED ${CMAKE_CURRENT_BINARY_DIR}/nothing.cc)
set_target_properties(encke_shared_client PROPERTIES
  OUTPUT_NAME encke EXPORT_NAME client UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# A wheel cannot hold links.
if(NOT SKBUILD)
  set_target_properties(encke_shared_client PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()
target_sources(encke_shared_client PRIVATE $<TARGET_OBJECTS:encke_client>
               "$<FILTER:$<TARGET_OBJECTS:encke_proto>,INCLUDE,/encke/v1/>")
target_link_libraries(encke_shared_client
  PUBLIC absl::statusor absl::strings absl::time protobuf::libprotobuf
  PRIVATE encke_client)
# The library uses its own definitions, whatever else the program has.
target_link_options(encke_shared_client PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
target_compile_features(encke_shared_client PUBLIC cxx_std_20)
target_include_directories(encke_shared_client INTERFACE $<INSTALL_INTERFACE:include/encke>)

# What Encke's own users of that library link.
add_library(encke_client_user INTERFACE)
target_link_libraries(encke_client_user INTERFACE encke_shared_client absl::str_format
                      absl::flat_hash_map Threads::Threads)
foreach(property INCLUDE_DIRECTORIES SYSTEM_INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
  set_target_properties(encke_client_user PROPERTIES
    INTERFACE_${property} $<TARGET_PROPERTY:encke_client,INTERFACE_${property}>)
endforeach()
