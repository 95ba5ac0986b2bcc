find_package(CLI11 REQUIRED)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)

encke_library(cli
  SOURCES output/console.cc input/flag_values.cc output/json.cc output/manual.cc output/progress.cc rail_report.cc output/job_summary.cc
          input/settings.cc input/signals.cc output/table.cc top_screen.cc trace.cc input/tuple_text.cc input/variant_file.cc
          output/words.cc
  USES encke_base encke_proto
  PRIVATE_USES encke_bench encke_predictors nlohmann_json::nlohmann_json PkgConfig::toml)

encke_program(encke bin
  SOURCES commands/token.cc commands/bench.cc commands/buffer.cc commands/cluster.cc
          input/command_line.cc commands/up.cc input/daemon_flags.cc commands/doctor.cc
          commands/fabric.cc host_checks.cc commands/run.cc input/job_ids.cc main.cc commands/model.cc
          commands/devices.cc commands/port.cc input/request_flags.cc input/syntax.cc commands/tuples.cc
          commands/jobs.cc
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
