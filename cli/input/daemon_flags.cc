#include "cli/input/daemon_flags.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "cli/input/flag_values.h"
#include "sandbox/sandbox.h"

namespace encke::cli {
namespace {

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<std::string> PemFlag(absl::string_view flag, const OptionalText& path) {
  if (!path) return "";
  ENCKE_ASSIGN(std::string text, ReadFile(*path, 1 * kMiB));
  const size_t start = text.find("-----BEGIN ");
  if (start == std::string::npos)
    return Invalid(flag, " needs a file in PEM, and ", *path, " is not");
  return text.substr(start);
}

absl::StatusOr<etcd::Options> EtcdOptions(const DaemonFlags& flags) {
  constexpr uint64_t kMinQuotaBytes = 16 * kMiB;
  etcd::Options options;
  for (const auto& [flag, value] : {std::pair("--pool", flags.pool),
                                    {"--advertise", flags.advertise},
                                    {"--etcd-quota", flags.etcd_quota},
                                    {"--etcd-ca", flags.etcd_ca},
                                    {"--etcd-cert", flags.etcd_cert},
                                    {"--etcd-key", flags.etcd_key}}) {
    if (value && !flags.etcd) return Invalid(flag, " requires --etcd");
  }
  if (!flags.etcd) return options;
  if (flags.etcd_cert.has_value() != flags.etcd_key.has_value()) {
    return Invalid("give --etcd-cert and --etcd-key together");
  }
  rpc::Tls tls;
  ENCKE_ASSIGN(tls.authorities, PemFlag("--etcd-ca", flags.etcd_ca));
  ENCKE_ASSIGN(tls.certificate, PemFlag("--etcd-cert", flags.etcd_cert));
  ENCKE_ASSIGN(tls.key, PemFlag("--etcd-key", flags.etcd_key));
  ENCKE_ASSIGN(options.members, etcd::ParseMembers(*flags.etcd, tls));
  options.pool = flags.pool.value_or(options.pool);
  if (flags.etcd_quota) {
    ENCKE_ASSIGN(options.quota_bytes, BytesFlag("--etcd-quota", *flags.etcd_quota));
  }
  if (options.quota_bytes >= kMinQuotaBytes) return options;
  return Invalid("--etcd-quota must be at least ", FormatBytes(kMinQuotaBytes));
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

absl::StatusOr<Limits> LimitsFlag(const DaemonFlags& flags, Limits::Roles roles) {
  Limits limits;
  ENCKE_ASSIGN(const auto given, NamedFlags("--limit", "NAME=VALUE", flags.limits));
  for (const auto& [name, value] : given)
    ENCKE_TRY(Annotate(limits.Set(name, value, roles), "--limit"));
  return limits;
}

absl::StatusOr<broker::Policy> PolicyFlags(const Flags& all, const std::filesystem::path& state,
                                           Limits::Roles roles) {
  broker::Policy policy{.no_rdma = all.common.no_rdma, .trusted_fabric = all.daemon.trusted_fabric};
  ENCKE_ASSIGN(policy.limits, LimitsFlag(all.daemon, roles));
  const std::filesystem::path file = all.daemon.authority.value_or(state / trust::kAuthorityFile);
  // One that cannot be read must not leave the pool open.
  if (!all.daemon.authority && access(file.c_str(), F_OK) != 0 && errno != EACCES) return policy;
  if (all.common.insecure) {
    return Invalid("--insecure would let anyone into a pool that has an authority; leave it out, ",
                   "or remove ", file.string());
  }
  ENCKE_ASSIGN(trust::Authority authority, trust::Authority::Load(file));
  policy.authority = std::make_shared<trust::Authority>(std::move(authority));
  return policy;
}

// A worker with a token is lent to other people, so it does not quietly do without.
absl::Status CheckSandbox(bool has_token) {
  const sandbox::Findings found = sandbox::Examine();
  for (const absl::Status& gap : {found.files, found.network, found.processes}) {
    if (gap.ok()) continue;
    if (has_token) return Invalid("on this host, ", gap.message(), ". Or else give --no-sandbox");
    Log("the sandbox has a gap: ", gap.message());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::filesystem::path> StateFolder(const DaemonFlags& flags,
                                                  const std::string& name) {
  if (flags.state) {
    if (flags.state->empty()) return Invalid("--state needs the path of a folder");
    return *flags.state;
  }
  const std::filesystem::path state_home = Environment("XDG_STATE_HOME");
  if (state_home.is_absolute()) return state_home / "encke" / name;
  const std::filesystem::path home = Environment("HOME");
  if (home.is_absolute()) return home / ".local/state/encke" / name;
  return Invalid("HOME is not set, so give --state DIR");
}

absl::StatusOr<LogSettings> LogFlags(const DaemonFlags& flags) {
  const std::string format = absl::AsciiStrToLower(flags.log_format.value_or("text"));
  if (format != "text" && format != "json") return Invalid("--log-format is text or json");
  return LogSettings{.json = format == "json", .every_job = flags.log_jobs};
}

absl::StatusOr<std::optional<broker::SiteOptions>> WebOptions(const Flags& all,
                                                              const broker::Policy& policy) {
  const DaemonFlags& flags = all.daemon;
  if (flags.web_cert.has_value() != flags.web_key.has_value() || (flags.web_cert && !flags.web)) {
    return Invalid("give --web-cert and --web-key together, and with --web");
  }
  if (!flags.web) return std::nullopt;
  const auto addresses = rpc::ParseAddresses(*flags.web, /*tcp_allowed=*/true);
  ENCKE_TRY(Annotate(addresses.status(), "--web"));
  if (addresses->size() != 1 || !addresses->front().is_tcp()) {
    return Invalid("--web takes one HOST:PORT, such as 127.0.0.1:7412");
  }
  broker::SiteOptions options{
      .listen = addresses->front(), .authority = policy.authority, .open = all.common.insecure};
  if (flags.web_cert) {
    ENCKE_ASSIGN(options.certificate.emplace().certificate, PemFlag("--web-cert", flags.web_cert));
    ENCKE_ASSIGN(options.certificate->key, PemFlag("--web-key", flags.web_key));
  }
  return options;
}

absl::StatusOr<broker::Options> BrokerOptions(const Flags& all, const std::filesystem::path& state,
                                              Limits::Roles roles) {
  const DaemonFlags& flags = all.daemon;
  broker::Options options{.state = state};
  ENCKE_ASSIGN(options.policy, PolicyFlags(all, state, roles));
  const bool tcp_allowed = all.common.insecure || options.policy.authority != nullptr;
  std::string listen = flags.listen.empty() ? all.common.brokers : absl::StrJoin(flags.listen, ",");
  if (listen.empty()) listen = Environment("ENCKE_BROKER");
  ENCKE_ASSIGN(options.listen, rpc::ParseAddresses(listen, tcp_allowed));
  ENCKE_ASSIGN(options.etcd, EtcdOptions(flags));
  if (flags.advertise) {
    ENCKE_ASSIGN(const auto addresses, rpc::ParseAddresses(*flags.advertise, tcp_allowed));
    if (addresses.size() != 1) return Invalid("--advertise takes one address");
    options.advertise = addresses.front();
  }
  broker::RetentionLimits& limits = options.retention;
  if (flags.retain_age) {
    ENCKE_ASSIGN(limits.age, DurationFlag("--retain-age", *flags.retain_age));
    limits.pinned_age = limits.age;
  }
  if (flags.retain_silent) {
    ENCKE_ASSIGN(limits.silent_client, DurationFlag("--retain-silent", *flags.retain_silent));
    if (limits.silent_client < absl::Seconds(1) || limits.silent_client > absl::Hours(24)) {
      return Invalid("--retain-silent must be between 1s and 24h");
    }
  }
  if (flags.retain_records) {
    ENCKE_ASSIGN(limits.record_bytes, BytesFlag("--retain-records", *flags.retain_records));
  }
  if (flags.retain_buffers) {
    ENCKE_ASSIGN(limits.buffer_bytes, BytesFlag("--retain-buffers", *flags.retain_buffers));
  }
  return options;
}

absl::StatusOr<worker::Options> WorkerOptions(const Flags& all, rpc::Destination brokers,
                                              Limits::Roles roles) {
  const DaemonFlags& flags = all.daemon;
  const bool has_token = !brokers.options.claim.token.empty();
  worker::Options options{.brokers = std::move(brokers.addresses),
                          .channel = std::move(brokers.options),
                          .name = flags.name.value_or(HostName()),
                          .data_ips = flags.data_ips,
                          .tcp_only = all.common.tcp_only,
                          .no_rdma = all.common.no_rdma,
                          .calibrate = !flags.no_calibration,
                          .binaries_only = flags.binaries_only,
                          .ready_file = flags.ready_file.value_or(""),
                          .sandbox = {!flags.no_sandbox, flags.sandbox_readable,
                                      flags.sandbox_writable, flags.sandbox_variables}};
  ENCKE_TRY(CheckName("the worker's --name", options.name));
  ENCKE_ASSIGN(options.limits, LimitsFlag(flags, roles));
  if (!flags.data_ips.empty() && !all.common.insecure && !has_token) {
    return Invalid("--data-listen serves buffers over TCP, which needs a --token; or, on a ",
                   "network that you trust, --insecure");
  }
  const std::string token =
      all.common.token.empty() ? Environment("ENCKE_TOKEN") : all.common.token;
  if (token.starts_with('@')) options.sandbox.secrets.push_back(token.substr(1));
  // It may hold a token too.
  if (flags.config) options.sandbox.secrets.push_back(*flags.config);
  if (options.sandbox.enabled) {
    ENCKE_TRY(CheckSandbox(has_token));
  } else if (has_token) {
    Log("with --no-sandbox, any user's kernel can read this worker's token and all its buffers");
  }
  ENCKE_ASSIGN(const auto labels, NamedFlags("--label", "KEY=VALUE", flags.labels));
  for (const auto& [key, value] : labels) {
    ENCKE_TRY(CheckUtf8("--label", value));
    options.labels[key] = value;
  }
  if (flags.buffer_memory) {
    ENCKE_ASSIGN(options.buffer_budget_bytes, BytesFlag("--buffer-memory", *flags.buffer_memory));
  }
  if (flags.lease) {
    ENCKE_ASSIGN(options.lease, DurationFlag("--lease", *flags.lease));
  }
  return options;
}

}  // namespace encke::cli
