#include <unistd.h>

#include <thread>

#include "base/log.h"
#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/input/daemon_flags.h"
#include "cli/input/signals.h"
#include "rpc/broker_list.h"

namespace encke::cli {
namespace {

absl::Status RunUntilSignalled(worker::Worker& worker, const BlockedSignals& signals) {
  const SignalThread listener(signals, [&worker, draining = false](int number) mutable {
    if (number == SIGHUP) return worker.Rescan();
    if (std::exchange(draining, true)) return worker.Stop();
    Log("finishing the jobs in hand; signal again to stop at once");
    worker.Drain();
  });
  return worker.Run();
}

absl::Status StartLog(const DaemonFlags& flags) {
  ENCKE_ASSIGN(const LogSettings settings, LogFlags(flags));
  ConfigureLog(settings);
  return absl::OkStatus();
}

struct RunningBroker {
  static absl::StatusOr<RunningBroker> Start(const Flags& flags, const broker::Options& options) {
    ENCKE_ASSIGN(const auto web, WebOptions(flags, options.policy));
    RunningBroker running;
    ENCKE_ASSIGN(running.broker, broker::Broker::Start(options));
    if (web) {
      ENCKE_ASSIGN(running.site, broker::Site::Start(*web, running.broker->addresses().front()));
    }
    return running;
  }

  // Before the broker, and so destroyed after it: its calls then end at once.
  std::unique_ptr<broker::Site> site;
  std::unique_ptr<broker::Broker> broker;
};

// Once a daemon runs, its failure is no fault of the request.
Outcome DaemonOutcome(const absl::Status& status) {
  if (status.ok()) return ExitStatus::kDone;
  if (rpc::MeansAccessDenied(status)) return status;
  return absl::InternalError(status.message());
}

}  // namespace

Outcome ServeBroker(const Flags& flags) {
  const BlockedSignals signals({SIGINT, SIGTERM});
  ENCKE_TRY(StartLog(flags.daemon));
  ENCKE_ASSIGN(const std::filesystem::path state, StateFolder(flags.daemon, "broker"));
  ENCKE_ASSIGN(const broker::Options options, BrokerOptions(flags, state, {.broker = true}));
  ENCKE_ASSIGN(const auto running, RunningBroker::Start(flags, options));
  const auto& broker = running.broker;
  const SignalThread listener(signals, [&](int) { broker->Stop(); });
  return DaemonOutcome(broker->Run());
}

Outcome ServeWorker(const Flags& flags) {
  const BlockedSignals signals({SIGINT, SIGTERM, SIGHUP});
  ENCKE_TRY(StartLog(flags.daemon));
  const CommonFlags& common = flags.common;
  ENCKE_ASSIGN(const auto brokers,
               rpc::Destination::Of(common.brokers, common.token, common.insecure));
  ENCKE_ASSIGN(worker::Options options, WorkerOptions(flags, brokers, {.worker = true}));
  ENCKE_ASSIGN(options.state, StateFolder(flags.daemon, "worker-" + options.name));
  ENCKE_ASSIGN(const auto worker, worker::Worker::Start(options));
  return DaemonOutcome(RunUntilSignalled(*worker, signals));
}

Outcome ServeUp(const Flags& given) {
  Flags flags = given;
  const BlockedSignals signals({SIGINT, SIGTERM, SIGHUP});
  ENCKE_TRY(StartLog(flags.daemon));
  constexpr Limits::Roles kBoth{.broker = true, .worker = true};
  // The same folders as `broker` and `worker` use by default, so that a pool can be split later.
  ENCKE_ASSIGN(const std::filesystem::path state, StateFolder(flags.daemon, ""));
  // Where `encke init` puts it, if that was given the same --state.
  if (const auto beside = state / trust::kAuthorityFile; access(beside.c_str(), F_OK) == 0) {
    flags.daemon.authority = flags.daemon.authority.value_or(beside);
  }
  ENCKE_ASSIGN(const broker::Options broker_options, BrokerOptions(flags, state / "broker", kBoth));
  rpc::Destination own;
  if (const auto& authority = broker_options.policy.authority) {
    ENCKE_ASSIGN(own.options,
                 rpc::ChannelOptions::ForToken(authority->local_credential().Format()));
  }
  ENCKE_ASSIGN(worker::Options worker_options, WorkerOptions(flags, own, kBoth));
  worker_options.sandbox.secrets.push_back(broker_options.state);
  if (flags.daemon.authority) worker_options.sandbox.secrets.push_back(*flags.daemon.authority);
  worker_options.state = state / ("worker-" + worker_options.name);

  ENCKE_ASSIGN(const auto running, RunningBroker::Start(flags, broker_options));
  const auto& broker = running.broker;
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
