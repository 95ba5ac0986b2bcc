find_package(CLI11 REQUIRED)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)

# All but main.cc is a library, so that tests can link it.
encke_library(cli
  SOURCES commands/audit.cc commands/backup.cc commands/batch.cc commands/bench.cc commands/broker.cc
          commands/buffer.cc commands/cancel.cc commands/cc.cc commands/cluster.cc
          commands/contexts.cc
          commands/devices.cc commands/doctor.cc commands/drain.cc commands/exec.cc
          commands/explain.cc commands/fabric.cc
          commands/forget.cc commands/init.cc commands/jobs.cc commands/manual.cc
          commands/model.cc commands/port.cc commands/run.cc commands/token.cc commands/top.cc
          commands/trace.cc commands/tune.cc commands/tuples.cc commands/up.cc commands/usage.cc
          commands/wait.cc commands/worker.cc
          input/command_line.cc input/daemon_flags.cc input/flag_values.cc input/job_selection.cc
          input/keyboard.cc input/request_flags.cc input/settings.cc input/signals.cc
          input/tuple_text.cc input/variant_file.cc
          output/console.cc output/context_summary.cc output/job_summary.cc output/manual.cc
          output/progress.cc output/table.cc output/traffic.cc output/tuning_summary.cc
          output/usage_summary.cc output/words.cc
  USES encke_base encke_proto
  PRIVATE_USES encke_bench encke_broker encke_cc encke_client encke_kernels encke_predictors encke_rpc
               encke_sandbox encke_tuning encke_web encke_worker CLI11::CLI11 nlohmann_json::nlohmann_json
               PkgConfig::toml)
# CLI11 and nlohmann/json are slow to parse, so this is one unit even in a build that is not unity.
set_target_properties(encke_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

encke_program(encke bin SOURCES main.cc USES encke_cli encke_trust)
encke_optimise_lightly(encke encke_cli)

# A third of a busy broker's time goes to the C library's allocator. Sanitizers bring their own.
if(NOT ENCKE_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(encke PRIVATE PkgConfig::jemalloc)
endif()
