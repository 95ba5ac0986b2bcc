// `encke exec` runs a program with Encke as its only OpenCL platform.
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/process.h"
#include "cli/commands/common.h"
#include "cli/input/settings.h"
#include "client/program_settings.h"
#include "rpc/address.h"

namespace encke::cli {
namespace {

struct ExecFlags {
  Words require;
  Words prefer;
  OptionalText replay;
  OptionalText id;
  OptionalText device_type;
  OptionalText timeout;
  bool no_port = false;
  bool always_optimize = false;
  Words command;
};

// The program may change its folder before it connects.
std::string WithAbsolutePath(absl::string_view prefix, absl::string_view value) {
  if (!absl::ConsumePrefix(&value, prefix)) return std::string(value);
  std::error_code ignored;
  return absl::StrCat(prefix, std::filesystem::absolute(std::string(value), ignored).string());
}

// Sets the variable of each flag that was given, and checks them all.
absl::Status ExportFlags(const CommonFlags& common, const ExecFlags& flags) {
  const auto if_on = [](bool on) { return on ? "true" : ""; };
  const std::pair<const char*, std::string> given[] = {
      {"broker", common.brokers},
      {"token", WithAbsolutePath("@", common.token)},
      {"as", common.as_user},
      {"insecure", if_on(common.insecure)},
      {"tcp-only", if_on(common.tcp_only)},
      {"no-rdma", if_on(common.no_rdma)},
      {"require", absl::StrJoin(flags.require, client::kSelectorSeparator)},
      {"prefer", absl::StrJoin(flags.prefer, client::kSelectorSeparator)},
      {"replay", flags.replay.value_or("")},
      {"id", flags.id.value_or("")},
      {"device-type", flags.device_type.value_or("")},
      {"timeout", flags.timeout.value_or("")},
      {"always-optimize", if_on(flags.always_optimize)},
      {"no-port", if_on(flags.no_port)}};
  for (const auto& [flag, value] : given) {
    if (!value.empty()) setenv(VariableFor(flag).c_str(), value.c_str(), /*replace=*/1);
  }
  setenv("ENCKE_ID", RandomId().c_str(), /*replace=*/GetEnv("ENCKE_ID").empty() ? 1 : 0);
  absl::Status status = client::ProgramSettings::FromEnvironment().status();
  for (const auto& [flag, value] : given) {
    absl::string_view rest = status.message();
    if (!value.empty() && absl::ConsumePrefix(&rest, VariableFor(flag))) {
      return Invalid("--", flag, rest);
    }
  }
  return status;
}

// A folder with one .icd file is the only way to select a driver that all loaders support.
absl::Status SelectDriver() {
  const std::string library = InstallPrefix() / "lib/encke/libencke-opencl.so";
  if (access(library.c_str(), R_OK) != 0) {
    return SystemError("install Encke again: cannot read its OpenCL driver ", library);
  }
  ENCKE_ASSIGN(const std::filesystem::path runtime, rpc::RuntimeFolder());
  const std::filesystem::path vendors = runtime / ("opencl-" + Digest(library).substr(0, 16));
  ENCKE_TRY(MakePrivateFolder(vendors));
  ENCKE_TRY(WriteFile(vendors / "encke.icd", library + "\n"));
  // Older loaders from Khronos put a file's name straight after the variable's text.
  setenv("OCL_ICD_VENDORS", (vendors.string() + "/").c_str(), /*replace=*/1);
  unsetenv("OCL_ICD_FILENAMES");
  unsetenv("OCL_ICD_DEFAULT_PLATFORM");
  return absl::OkStatus();
}

Outcome ExecProgram(const CommonFlags& common, const ExecFlags& flags) {
  ENCKE_TRY(ExportFlags(common, flags));
  ENCKE_TRY(SelectDriver());
  Words words = flags.command;
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  PrintStderr(absl::StrCat("encke: context ", GetEnv("ENCKE_ID"), "\n"));
  // An ignored signal would stay ignored in the program.
  std::signal(SIGPIPE, SIG_DFL);
  execvp(arguments[0], arguments.data());
  // As a shell does.
  const int exit_status = errno == ENOENT ? 127 : 126;
  PrintStderr(absl::StrCat("encke: ", SystemError("cannot run ", words[0]).message(), "\n"));
  std::_Exit(exit_status);
}

}  // namespace

void AddExecCommand(Syntax& program) {
  auto& flags = program.NewFlags<ExecFlags>();
  Syntax exec = program.Command("exec", "Run an unmodified OpenCL or CUDA program on the pool",
                                ExecProgram, flags);
  exec.Values("program", "WORD", flags.command, "The program and its arguments")->required();
  exec.EndFlagsAtFirstPositional();
  exec.Values("--require", "SELECTOR", flags.require, "Only devices that match, as in kind=gpu");
  exec.Values("--prefer", "SELECTOR", flags.prefer, "Devices that match, if any can run it");
  exec.Value("--replay", "exact|approximate", flags.replay,
             "Whether to stop if a recovery gives other values than the program has seen (exact)");
  exec.Value("--id", "ID", flags.id, "The context's id, for explain and cancel");
  exec.Value("--device-type", "gpu|cpu|accelerator", flags.device_type,
             "What the pool calls itself (gpu)");
  exec.Value("--timeout", "DURATION", flags.timeout, "Limits each launch (10m)");
  exec.Switch("--no-port", flags.no_port, "Never translate a kernel to the other API");
  exec.Switch("--always-optimize", flags.always_optimize,
              "Optimise even the kernels that a runtime may then miscompile, as it would natively");
  exec.Footer("Each flag is also a variable, such as ENCKE_REQUIRE. It exits as the program does.");
}

}  // namespace encke::cli
