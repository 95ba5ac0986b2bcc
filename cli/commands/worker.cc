#include "cli/commands/worker.h"

#include "base/ids.h"
#include "base/log.h"
#include "base/process.h"
#include "cli/commands/common.h"
#include "sandbox/sandbox.h"

namespace encke::cli {
namespace {

// A worker with a token runs other people's kernels, so for it a gap in the sandbox is an error.
absl::Status CheckSandbox(bool has_token) {
  const sandbox::Findings found = sandbox::Examine();
  for (const absl::Status& gap : {found.files, found.network, found.processes}) {
    if (gap.ok()) continue;
    if (has_token) return Invalid("on this host, ", gap.message(), ". Or else give --no-sandbox");
    Log("the sandbox has a gap: ", gap.message());
  }
  return absl::OkStatus();
}

Outcome ServeWorker(const CommonFlags& common, const DaemonFlags& daemon,
                    const WorkerFlags& flags) {
  const BlockedSignals signals({SIGINT, SIGTERM, SIGHUP});
  ENCKE_TRY(StartLog(common, daemon));
  ENCKE_ASSIGN(const auto brokers,
               rpc::Destination::Of(common.brokers, common.token, common.insecure));
  ENCKE_ASSIGN(auto options, WorkerOptions(common, daemon, flags, brokers, {.worker = true}));
  ENCKE_ASSIGN(options.state, StateFolder(daemon.state, "worker-" + options.name));
  ENCKE_ASSIGN(const auto worker, worker::Worker::Start(options));
  return DaemonOutcome(RunUntilSignalled(*worker, signals));
}

}  // namespace

absl::StatusOr<worker::Options> WorkerOptions(const CommonFlags& common, const DaemonFlags& daemon,
                                              const WorkerFlags& flags, rpc::Destination brokers,
                                              Limits::Roles roles) {
  const bool has_token = !brokers.options.claim.token.empty();
  worker::Options options{.brokers = std::move(brokers.addresses),
                          .channel = std::move(brokers.options),
                          .name = flags.name.value_or(HostName()),
                          .data_ips = flags.data_ips,
                          .data_advertise = flags.data_advertise,
                          .gpu_direct = flags.gpu_direct,
                          .tcp_only = common.tcp_only,
                          .no_rdma = common.no_rdma,
                          .calibrate = !flags.no_calibration,
                          .binaries_only = flags.binaries_only,
                          .ready_file = flags.ready_file.value_or(""),
                          .sandbox = {!flags.no_sandbox, flags.sandbox_readable,
                                      flags.sandbox_writable, flags.sandbox_variables}};
  ENCKE_TRY(CheckName("the worker's --name", options.name));
  ENCKE_ASSIGN(options.limits, LimitsFlag(daemon, roles));
  ENCKE_ASSIGN(options.data_port, PortFlag("--data-port", flags.data_port));
  ENCKE_ASSIGN(options.marking, MarkingFlags(daemon));
  if (!flags.data_ips.empty() && !common.insecure && !has_token) {
    return Invalid("--data-listen serves buffers over TCP, which needs a --token; or, on a ",
                   "network that you trust, --insecure");
  }
  const std::string token = common.token.empty() ? GetEnv("ENCKE_TOKEN") : common.token;
  if (token.starts_with('@')) options.sandbox.secrets.push_back(token.substr(1));
  // The settings file may hold a token too.
  if (daemon.config) options.sandbox.secrets.push_back(*daemon.config);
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
  ENCKE_TRY(
      SetIfGiven(options.buffer_budget_bytes, BytesFlag, "--buffer-memory", flags.buffer_memory));
  ENCKE_TRY(SetIfGiven(options.lease, DurationFlag, "--lease", flags.lease));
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

void DefineWorkerFlags(Syntax& command, WorkerFlags& flags) {
  command.Section("Worker");
  command.Value("--name", "NAME", flags.name, "Its name in the pool (the host's name)");
  command.Values("--label", "KEY=VALUE", flags.labels, "A label for selectors to test");
  command.Values("--data-listen", "IP|INTERFACE|SUBNET", flags.data_ips,
                 "Where to serve buffers (toward the broker, and on each RDMA port)");
  command.Value("--data-port", "PORT", flags.data_port,
                "The TCP port for that (a free one at each address)");
  command.Values("--data-advertise", "HOST[:PORT]", flags.data_advertise,
                 "Where others reach that port, as through a NAT");
  command.Switch("--gpu-direct", flags.gpu_direct,
                 "Let RDMA write into GPUs' memory; it has run on no real NIC");
  command.Value("--buffer-memory", "BYTES", flags.buffer_memory,
                "Beyond this, buffers go to disk (3/4 of the host's or its cgroup's memory)");
  command.Value("--lease", "DURATION", flags.lease,
                "How long it may be silent before its jobs move (10s)");
  command.Value("--ready-file", "FILE", flags.ready_file, "It exists while the worker takes jobs");
  command.Switch("--no-calibration", flags.no_calibration,
                 "Offer new devices at once, without measuring them");
  command.Switch("--binaries-only", flags.binaries_only,
                 "Its FPGAs take prebuilt binaries, and never compile");
  command.Section("Sandbox");
  command.Values("--sandbox-read", "PATH", flags.sandbox_readable,
                 "Its runtimes may read this too");
  command.Values("--sandbox-write", "PATH", flags.sandbox_writable,
                 "And write this, such as a device; all users' kernels share it");
  command.Values("--sandbox-env", "PATTERN", flags.sandbox_variables,
                 "They get these variables too");
  command.Switch("--no-sandbox", flags.no_sandbox, "Kernels have all of the worker's rights");
}

void AddWorkerCommand(Syntax& program) {
  auto& daemon = program.NewFlags<DaemonFlags>();
  auto& flags = program.NewFlags<WorkerFlags>();
  Syntax command = program.Command("worker", "Offer this host's devices to a broker", ServeWorker,
                                   daemon, flags);
  DefineDaemonFlags(command, daemon);
  DefineWorkerFlags(command, flags);
  command.Footer("SIGTERM drains the worker, and a second stops it. SIGHUP looks for new devices.");
}

}  // namespace encke::cli
