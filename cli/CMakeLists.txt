find_package(CLI11 REQUIRED)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)

encke_library(cli
  SOURCES console.cc flag_values.cc json.cc manual.cc progress.cc rail_report.cc reports.cc
          settings.cc signals.cc table.cc top_screen.cc trace.cc tuple_text.cc variant_file.cc
          words.cc
  USES encke_base encke_proto
  PRIVATE_USES encke_bench encke_predictors nlohmann_json::nlohmann_json PkgConfig::toml)

encke_program(encke bin
  SOURCES access_commands.cc bench_command.cc buffer_commands.cc cluster_commands.cc
          command_line.cc daemon_commands.cc daemon_options.cc doctor_command.cc
          fabric_commands.cc host_checks.cc job_commands.cc job_ids.cc main.cc model_commands.cc
          pool_commands.cc port_command.cc request_flags.cc syntax.cc tuple_commands.cc
          watch_commands.cc
  USES encke_bench encke_broker encke_cli encke_client encke_kernels encke_rpc encke_sandbox
       encke_web encke_worker CLI11::CLI11)
encke_optimise_lightly(encke encke_cli)
# A second batch would parse all the headers again.
set_target_properties(encke PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

# A third of a busy broker's time goes to the C library's allocator. Sanitizers bring their own.
if(NOT ENCKE_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(encke PRIVATE PkgConfig::jemalloc)
endif()
