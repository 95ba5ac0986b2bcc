// `encke up` runs a broker and a worker in one process.
#include <unistd.h>

#include <thread>

#include "cli/commands/broker.h"
#include "cli/commands/common.h"
#include "cli/commands/worker.h"

namespace encke::cli {
namespace {

struct UpFlags {
  DaemonFlags daemon;
  BrokerFlags broker;
  WorkerFlags worker;
};

Outcome ServeUp(const CommonFlags& common, UpFlags& flags) {
  const BlockedSignals signals({SIGINT, SIGTERM, SIGHUP});
  ENCKE_TRY(StartLog(common, flags.daemon));
  constexpr Limits::Roles kBoth{.broker = true, .worker = true};
  // These are the default folders of `broker` and `worker`, so that a pool can be split later.
  ENCKE_ASSIGN(const std::filesystem::path state, StateFolder(flags.daemon.state, ""));
  // `encke init` puts the authority here if it was given the same --state.
  if (const auto beside = state / trust::kAuthorityFile; access(beside.c_str(), F_OK) == 0) {
    flags.broker.authority = flags.broker.authority.value_or(beside);
  }
  ENCKE_ASSIGN(const Limits limits, LimitsFlag(flags.daemon, kBoth));
  ENCKE_ASSIGN(const broker::Options broker_options,
               BrokerOptions(common, flags.daemon, flags.broker, state / "broker", limits));
  rpc::Destination own;
  if (const auto& authority = broker_options.policy.authority) {
    ENCKE_ASSIGN(own.options,
                 rpc::ChannelOptions::ForToken(authority->local_credential().Format()));
  }
  ENCKE_ASSIGN(worker::Options worker_options,
               WorkerOptions(common, flags.daemon, flags.worker, own, kBoth));
  worker_options.sandbox.secrets.push_back(broker_options.state);
  if (flags.broker.authority) worker_options.sandbox.secrets.push_back(*flags.broker.authority);
  worker_options.state = state / ("worker-" + worker_options.name);

  ENCKE_ASSIGN(const RunningBroker running, StartBroker(common, flags.broker, broker_options));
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

}  // namespace

void AddUpCommand(Syntax& program) {
  auto& flags = program.NewFlags<UpFlags>();
  Syntax up = program.Command("up", "Run a broker and a worker on this host", ServeUp, flags);
  DefineDaemonFlags(up, flags.daemon);
  DefineBrokerFlags(up, flags.broker);
  DefineWorkerFlags(up, flags.worker);
}

}  // namespace encke::cli
