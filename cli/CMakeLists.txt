find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

encke_library(cli
  SOURCES console.cc flag_values.cc json.cc progress.cc rail_report.cc reports.cc signals.cc
          table.cc tuple_text.cc variant_file.cc words.cc
  USES encke_base encke_proto
  PRIVATE_USES encke_bench encke_predictors nlohmann_json::nlohmann_json)

encke_program(encke bin
  SOURCES access_commands.cc bench_command.cc buffer_commands.cc cluster_commands.cc
          command_line.cc daemon_commands.cc daemon_options.cc doctor_command.cc
          fabric_commands.cc job_commands.cc main.cc model_commands.cc pool_commands.cc port_command.cc
          request_flags.cc tuple_commands.cc
  USES encke_bench encke_broker encke_cli encke_client encke_kernels encke_rpc encke_sandbox
       encke_worker CLI11::CLI11)
encke_optimise_lightly(encke encke_cli)

# A third of a busy broker's time goes to the C library's allocator. Sanitizers bring their own.
if(NOT ENCKE_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(encke PRIVATE PkgConfig::jemalloc)
endif()
