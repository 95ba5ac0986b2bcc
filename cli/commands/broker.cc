#include "cli/commands/broker.h"

#include <unistd.h>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/process.h"
#include "cli/commands/common.h"
#include "cli/input/signals.h"

namespace encke::cli {
namespace {

absl::StatusOr<std::string> PemFlag(absl::string_view flag, const OptionalText& path) {
  if (!path) return "";
  ENCKE_ASSIGN(std::string text, ReadFile(*path, 1 * kMiB));
  const size_t start = text.find("-----BEGIN ");
  if (start == std::string::npos)
    return Invalid(flag, " needs a file in PEM, and ", *path, " is not");
  return text.substr(start);
}

absl::StatusOr<etcd::Options> EtcdOptions(const BrokerFlags& flags) {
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
  ENCKE_TRY(SetIfGiven(options.quota_bytes, BytesFlag, "--etcd-quota", flags.etcd_quota));
  if (options.quota_bytes >= kMinQuotaBytes) return options;
  return Invalid("--etcd-quota must be at least ", FormatBytes(kMinQuotaBytes));
}

absl::StatusOr<broker::Policy> PolicyFrom(const CommonFlags& common, const BrokerFlags& flags,
                                          const std::filesystem::path& state) {
  broker::Policy policy{.no_rdma = common.no_rdma, .trusted_fabric = flags.trusted_fabric};
  const std::filesystem::path file = flags.authority.value_or(state / trust::kAuthorityFile);
  // An authority file that cannot be read is an error, or the pool would be left open.
  if (!flags.authority && access(file.c_str(), F_OK) != 0 && errno != EACCES) return policy;
  if (common.insecure) {
    return Invalid("--insecure would let anyone into a pool that has an authority; leave it out, ",
                   "or remove ", file.string());
  }
  ENCKE_ASSIGN(trust::Authority authority, trust::Authority::Load(file));
  policy.authority = std::make_shared<trust::Authority>(std::move(authority));
  return policy;
}

// There are no options without --web.
absl::StatusOr<std::optional<broker::SiteOptions>> WebOptions(const CommonFlags& common,
                                                              const BrokerFlags& flags,
                                                              const broker::Policy& policy) {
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
      .listen = addresses->front(), .authority = policy.authority, .open = common.insecure};
  if (flags.web_cert) {
    ENCKE_ASSIGN(options.certificate.emplace().certificate, PemFlag("--web-cert", flags.web_cert));
    ENCKE_ASSIGN(options.certificate->key, PemFlag("--web-key", flags.web_key));
  }
  return options;
}

Outcome ServeBroker(const CommonFlags& common, const DaemonFlags& daemon,
                    const BrokerFlags& flags) {
  const BlockedSignals signals({SIGINT, SIGTERM});
  ENCKE_TRY(StartLog(common, daemon));
  ENCKE_ASSIGN(const std::filesystem::path state, StateFolder(daemon.state, "broker"));
  ENCKE_ASSIGN(const Limits limits, LimitsFlag(daemon, {.broker = true}));
  ENCKE_ASSIGN(const broker::Options options, BrokerOptions(common, daemon, flags, state, limits));
  ENCKE_ASSIGN(const RunningBroker running, StartBroker(common, flags, options));
  const SignalThread listener(signals, [&](int) { running.broker->Stop(); });
  return DaemonOutcome(running.broker->Run());
}

}  // namespace

absl::StatusOr<broker::Options> BrokerOptions(const CommonFlags& common, const DaemonFlags& daemon,
                                              const BrokerFlags& flags,
                                              const std::filesystem::path& state,
                                              const Limits& limits) {
  broker::Options options{.state = state};
  ENCKE_ASSIGN(options.policy, PolicyFrom(common, flags, state));
  options.policy.limits = limits;
  ENCKE_ASSIGN(options.store_port, PortFlag("--store-port", flags.store_port));
  ENCKE_ASSIGN(options.marking, MarkingFlags(daemon));
  const bool tcp_allowed = common.insecure || options.policy.authority != nullptr;
  std::string listen = flags.listen.empty() ? common.brokers : absl::StrJoin(flags.listen, ",");
  if (listen.empty()) listen = GetEnv("ENCKE_BROKER");
  ENCKE_ASSIGN(options.listen, rpc::ParseAddresses(listen, tcp_allowed));
  ENCKE_ASSIGN(options.etcd, EtcdOptions(flags));
  if (flags.advertise) {
    ENCKE_ASSIGN(const auto addresses, rpc::ParseAddresses(*flags.advertise, tcp_allowed));
    if (addresses.size() != 1) return Invalid("--advertise takes one address");
    options.advertise = addresses.front();
  }
  broker::RetentionLimits& retain = options.retention;
  if (flags.retain_age) {
    ENCKE_ASSIGN(retain.age, DurationFlag("--retain-age", *flags.retain_age));
    retain.pinned_age = retain.age;
  }
  if (flags.retain_silent) {
    ENCKE_ASSIGN(retain.silent_client, DurationFlag("--retain-silent", *flags.retain_silent));
    if (retain.silent_client < absl::Seconds(1) || retain.silent_client > absl::Hours(24)) {
      return Invalid("--retain-silent must be between 1s and 24h");
    }
  }
  ENCKE_TRY(SetIfGiven(retain.record_bytes, BytesFlag, "--retain-records", flags.retain_records));
  ENCKE_TRY(SetIfGiven(retain.buffer_bytes, BytesFlag, "--retain-buffers", flags.retain_buffers));
  return options;
}

absl::StatusOr<RunningBroker> StartBroker(const CommonFlags& common, const BrokerFlags& flags,
                                          const broker::Options& options) {
  ENCKE_ASSIGN(const auto web, WebOptions(common, flags, options.policy));
  RunningBroker running;
  ENCKE_ASSIGN(running.broker, broker::Broker::Start(options));
  if (!web) return running;
  ENCKE_ASSIGN(running.site, broker::Site::Start(*web, running.broker->addresses().front()));
  return running;
}

void DefineBrokerFlags(Syntax& command, BrokerFlags& flags) {
  command.Section("Broker");
  command.Values("--listen", "ADDRESS", flags.listen, "By default, where clients look for it");
  command.Value("--store-port", "PORT", flags.store_port,
                "For direct and RDMA links to its store (a free one)");
  command.Value("--authority", "FILE", flags.authority, "From `encke init` (in its folder)");
  command.Switch("--trusted-fabric", flags.trusted_fabric,
                 "Do not encrypt the pool's RDMA, and spare its copies");
  command.Value("--retain-age", "DURATION", flags.retain_age,
                "Forget finished jobs after this, even unfetched (7d, but only once fetched)");
  command.Value("--retain-records", "BYTES", flags.retain_records,
                "Keep this much of fetched jobs' records (256MiB)");
  command.Value("--retain-buffers", "BYTES", flags.retain_buffers,
                "Keep this much of their large outputs (64GiB)");
  command.Value("--retain-silent", "DURATION", flags.retain_silent,
                "Keep a suspended client's arrays this long (1h)");
  command.Section("Cluster");
  command.Value("--etcd", "URL[,URL...]", flags.etcd,
                "Share the pool with other brokers; name every member");
  command.Value("--pool", "NAME", flags.pool, "Which of etcd's pools (default)");
  command.Value("--advertise", "ADDRESS", flags.advertise,
                "Where the other brokers reach it (where it listens)");
  command.Value("--etcd-quota", "BYTES", flags.etcd_quota,
                "This pool's share of etcd's quota (2GiB)");
  command.Value("--etcd-ca", "FILE", flags.etcd_ca, "Trust this authority, in PEM");
  command.Value("--etcd-cert", "FILE", flags.etcd_cert, "Show etcd this certificate");
  command.Value("--etcd-key", "FILE", flags.etcd_key, "The certificate's key");
  command.Section("Web");
  command.Value("--web", "HOST:PORT", flags.web, "Serve a read-only page, /metrics and /healthz");
  command.Value("--web-cert", "FILE", flags.web_cert, "For HTTPS, in PEM (one from the authority)");
  command.Value("--web-key", "FILE", flags.web_key, "The certificate's key");
}

void AddBrokerCommand(Syntax& program) {
  auto& daemon = program.NewFlags<DaemonFlags>();
  auto& flags = program.NewFlags<BrokerFlags>();
  Syntax command = program.Command("broker", "Run a broker", ServeBroker, daemon, flags);
  DefineDaemonFlags(command, daemon);
  DefineBrokerFlags(command, flags);
}

}  // namespace encke::cli
