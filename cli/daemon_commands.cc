#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "broker/broker.h"
#include "cli/commands.h"
#include "cli/flag_values.h"
#include "cli/signals.h"
#include "worker/worker.h"

namespace encke::cli {
namespace {

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<std::vector<rpc::Address>> BrokerAddresses(const CommonFlags& flags) {
  return rpc::ParseAddresses(flags.brokers.empty() ? Environment("ENCKE_BROKER") : flags.brokers,
                             flags.insecure);
}

// --state, or else `name` in the user's folder for state.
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

absl::StatusOr<broker::Options> BrokerOptions(const Flags& all) {
  const DaemonFlags& flags = all.daemon;
  broker::Options options;
  ENCKE_ASSIGN(options.listen,
               flags.listen.empty()
                   ? BrokerAddresses(all.common)
                   : rpc::ParseAddresses(absl::StrJoin(flags.listen, ","), all.common.insecure));
  ENCKE_ASSIGN(options.etcd, EtcdOptions(flags));
  if (flags.advertise) {
    ENCKE_ASSIGN(const auto addresses, rpc::ParseAddresses(*flags.advertise, all.common.insecure));
    if (addresses.size() != 1) return Invalid("--advertise takes one address");
    options.advertise = addresses.front();
  }
  broker::RetentionLimits& limits = options.retention;
  if (flags.retain_age) {
    ENCKE_ASSIGN(limits.age, DurationFlag("--retain-age", *flags.retain_age));
  }
  if (flags.retain_records) {
    ENCKE_ASSIGN(limits.record_bytes, BytesFlag("--retain-records", *flags.retain_records));
  }
  if (flags.retain_buffers) {
    ENCKE_ASSIGN(limits.buffer_bytes, BytesFlag("--retain-buffers", *flags.retain_buffers));
  }
  return options;
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

absl::StatusOr<worker::Options> WorkerOptions(const Flags& all) {
  const DaemonFlags& flags = all.daemon;
  worker::Options options{.name = flags.name.value_or(HostName()),
                          .data_ips = flags.data_ips,
                          .tcp_only = all.common.tcp_only,
                          .calibrate = !flags.no_calibration,
                          .binaries_only = flags.binaries_only};
  ENCKE_TRY(CheckName("the worker's --name", options.name));
  if (!flags.data_ips.empty() && !all.common.insecure) {
    return Invalid("--data-listen serves buffers over TCP, where nothing is encrypted; on a ",
                   "network that you trust, give --insecure");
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

absl::Status RunUntilSignalled(worker::Worker& worker, const BlockedSignals& signals) {
  const SignalThread listener(signals, [&worker, draining = false](int number) mutable {
    if (number == SIGHUP) return worker.Rescan();
    if (std::exchange(draining, true)) return worker.Stop();
    Log("finishing the jobs in hand; signal again to stop at once");
    worker.Drain();
  });
  return worker.Run();
}

// Once a daemon runs, its failure is no fault of the request.
Outcome DaemonOutcome(const absl::Status& status) {
  if (status.ok()) return ExitStatus::kDone;
  return absl::InternalError(status.message());
}

}  // namespace

Outcome ServeBroker(const Flags& flags) {
  const BlockedSignals signals({SIGINT, SIGTERM});
  ENCKE_ASSIGN(broker::Options options, BrokerOptions(flags));
  ENCKE_ASSIGN(options.state, StateFolder(flags.daemon, "broker"));
  ENCKE_ASSIGN(const auto broker, broker::Broker::Start(options));
  const SignalThread listener(signals, [&](int) { broker->Stop(); });
  return DaemonOutcome(broker->Run());
}

Outcome ServeWorker(const Flags& flags) {
  const BlockedSignals signals({SIGINT, SIGTERM, SIGHUP});
  ENCKE_ASSIGN(worker::Options options, WorkerOptions(flags));
  ENCKE_ASSIGN(options.brokers, BrokerAddresses(flags.common));
  ENCKE_ASSIGN(options.state, StateFolder(flags.daemon, "worker-" + options.name));
  ENCKE_ASSIGN(const auto worker, worker::Worker::Start(options));
  return DaemonOutcome(RunUntilSignalled(*worker, signals));
}

Outcome ServeUp(const Flags& flags) {
  const BlockedSignals signals({SIGINT, SIGTERM, SIGHUP});
  ENCKE_ASSIGN(broker::Options broker_options, BrokerOptions(flags));
  ENCKE_ASSIGN(worker::Options worker_options, WorkerOptions(flags));
  // The same folders as `broker` and `worker` use by default, so that a pool can be split later.
  ENCKE_ASSIGN(const std::filesystem::path state, StateFolder(flags.daemon, ""));
  broker_options.state = state / "broker";
  worker_options.state = state / ("worker-" + worker_options.name);

  ENCKE_ASSIGN(const auto broker, broker::Broker::Start(broker_options));
  worker_options.brokers = broker->addresses();
  ENCKE_ASSIGN(const auto worker, worker::Worker::Start(worker_options));

  absl::Status broker_status;
  std::thread broker_thread([&] {
    broker_status = broker->Run();
    worker->Stop();
  });
  const absl::Status worker_status = RunUntilSignalled(*worker, signals);
  broker->Stop();
  broker_thread.join();
  return DaemonOutcome(broker_status.ok() ? worker_status : broker_status);
}

}  // namespace encke::cli
