#include "cli/input/daemon_flags.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/log.h"
#include "base/process.h"

namespace encke::cli {
namespace {

absl::StatusOr<int> NumberUpTo(int most, const char* flag, const std::string& text) {
  int number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= 0 && number <= most) return number;
  return Invalid(flag, " takes a number from 0 to ", most);
}

}  // namespace

void DefineDaemonFlags(Syntax& command, DaemonFlags& flags) {
  command.Value("--config", "FILE", flags.config,
                "Settings in TOML; flags, and then ENCKE_* variables, come first");
  command.Value("--log-format", "text|json", command.common().log_format,
                "Of standard error (text)");
  command.Switch("--log-jobs", flags.log_jobs, "Log every job, and not only those that fail");
  command.Value("--state", "DIR", flags.state, "Its folder (under ~/.local/state/encke)");
  command.Values("--limit", "NAME=VALUE", flags.limits, "docs/security.md lists them");
  command.Value("--rdma-traffic-class", "0-255", flags.traffic_class,
                "For its RDMA links; on RoCE, 4 times the DSCP, plus ECN");
  command.Value("--rdma-service-level", "0-15", flags.service_level, "For its RDMA links");
}

absl::StatusOr<transport::RdmaMarking> MarkingFlags(const DaemonFlags& flags) {
  transport::RdmaMarking marking;
  if (flags.traffic_class) {
    ENCKE_ASSIGN(marking.traffic_class,
                 NumberUpTo(UINT8_MAX, "--rdma-traffic-class", *flags.traffic_class));
  }
  if (flags.service_level) {
    ENCKE_ASSIGN(marking.service_level,
                 NumberUpTo(15, "--rdma-service-level", *flags.service_level));
  }
  return marking;
}

absl::StatusOr<int> PortFlag(const char* flag, const OptionalText& text) {
  return text ? NumberUpTo(UINT16_MAX, flag, *text) : 0;
}

absl::StatusOr<std::filesystem::path> StateFolder(const OptionalText& state,
                                                  const std::string& name) {
  if (state == "") return Invalid("--state needs the path of a folder");
  if (state) return *state;
  const std::filesystem::path state_home = GetEnv("XDG_STATE_HOME");
  if (state_home.is_absolute()) return state_home / "encke" / name;
  const std::filesystem::path home = GetEnv("HOME");
  if (home.is_absolute()) return home / ".local/state/encke" / name;
  return Invalid("HOME is not set, so give --state DIR");
}

absl::Status StartLog(const CommonFlags& common, const DaemonFlags& flags) {
  const std::string format = absl::AsciiStrToLower(common.log_format.value_or("text"));
  if (format != "text" && format != "json") return Invalid("--log-format is text or json");
  ConfigureLog({.json = format == "json", .every_job = flags.log_jobs});
  return absl::OkStatus();
}

absl::StatusOr<Limits> LimitsFlag(const DaemonFlags& flags, Limits::Roles roles) {
  Limits limits;
  ENCKE_ASSIGN(const auto given, NamedFlags("--limit", "NAME=VALUE", flags.limits));
  for (const auto& [name, value] : given)
    ENCKE_TRY(Annotate(limits.Set(name, value, roles), "--limit"));
  return limits;
}

}  // namespace encke::cli
