#include "bench/local_pool.h"

#include <algorithm>

#include "base/status.h"

namespace encke::bench {

absl::StatusOr<LocalPool> LocalPool::Start(PoolOptions options) {
  if (options.program.empty()) options.program = InstallPrefix() / "bin" / "encke";
  ENCKE_ASSIGN(ScratchFolder folder, ScratchFolder::Create());
  LocalPool pool(std::move(options), std::move(folder));
  ENCKE_TRY(pool.RestartBroker());
  return pool;
}

LocalPool::LocalPool(PoolOptions options, ScratchFolder folder)
    : options_(std::move(options)),
      folder_(std::move(folder)),
      address_(options_.tcp ? "127.0.0.1:0" : "unix:" + (folder_.path() / "socket").string()) {}

client::Options LocalPool::client_options() const {
  return {.brokers = address_, .insecure = options_.tcp, .tcp_only = options_.tcp_only};
}

absl::Status LocalPool::StartWorker(const std::string& name, const WorkerOptions& options) {
  KillWorker(name);
  Command command{.arguments = options.arguments, .environment = options.environment};
  command.arguments.insert(command.arguments.begin(),
                           {"worker", "--broker", address_, "--name", name});
  if (options_.tcp_only) command.arguments.emplace_back("--tcp-only");
  ENCKE_ASSIGN(Daemon started, Launch("worker-" + name, std::move(command)));
  const Daemon& worker = workers_.emplace(name, std::move(started)).first->second;
  ENCKE_ASSIGN(client::Client client, client::Client::Connect(client_options()));
  return worker.Await("a device", [&] {
    const absl::StatusOr<std::vector<v1::Device>> devices = client.ListDevices();
    return devices.ok() && std::ranges::count(*devices, name, &v1::Device::worker) > 0;
  });
}

absl::Status LocalPool::RestartBroker() {
  KillBroker();
  Command command{.arguments = options_.broker_arguments};
  command.arguments.insert(command.arguments.begin(), {"broker", "--listen", address_});
  ENCKE_ASSIGN(Daemon started, Launch("broker", std::move(command)));
  ENCKE_ASSIGN(address_, broker_.emplace(std::move(started)).AwaitAddress());
  return absl::OkStatus();
}

std::string LocalPool::Logs() const {
  std::string text = broker_ ? "The broker:\n" + broker_->Log() : "";
  for (const auto& [name, worker] : workers_) {
    absl::StrAppend(&text, "Worker ", name, ":\n", worker.Log());
  }
  return text;
}

absl::StatusOr<Daemon> LocalPool::Launch(const std::string& name, Command command) const {
  command.program = options_.program;
  command.arguments.insert(command.arguments.end(), {"--state", folder() / name});
  if (options_.tcp) command.arguments.emplace_back("--insecure");
  return Daemon::Start(std::move(command), folder() / (name + ".log"));
}

}  // namespace encke::bench
