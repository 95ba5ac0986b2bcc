// A broker and workers on this host, as real processes, for benchmarks and tests.
//
//   ENCKE_ASSIGN(LocalPool pool, LocalPool::Start());
//   ENCKE_TRY(pool.StartWorker("one"));
//   ENCKE_ASSIGN(Client client, Client::Connect(pool.client_options()));
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "bench/daemon.h"
#include "client/client.h"

namespace encke::bench {

struct PoolOptions {
  // The `encke` program. If empty, the one beside the running program.
  std::filesystem::path program;
  // The broker listens on loopback TCP instead of a Unix socket.
  bool tcp = false;
  // Workers and clients move buffers over TCP. It needs `tcp`.
  bool tcp_only = false;
  std::vector<std::string> broker_arguments;
};

struct WorkerOptions {
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
};

// Destruction kills every process and removes their state.
class LocalPool {
 public:
  // Returns once the broker listens. There is no worker yet.
  static absl::StatusOr<LocalPool> Start(PoolOptions options = {});

  const std::string& address() const { return address_; }
  client::Options client_options() const;
  // Holds the state folders and the logs, and has room for the caller's files.
  const std::filesystem::path& folder() const { return folder_.path(); }

  // Returns once the broker lists a device of the worker. A reused name keeps its state folder.
  absl::Status StartWorker(const std::string& name, const WorkerOptions& options = {});
  const Daemon& worker(const std::string& name) const { return workers_.at(name); }
  void KillWorker(const std::string& name) { workers_.erase(name); }

  const Daemon& broker() const { return broker_.value(); }
  void KillBroker() { broker_.reset(); }
  // Kills the broker if it runs, and starts one with the same address and state.
  absl::Status RestartBroker();

  // The logs of every process that has not been killed through this class.
  std::string Logs() const;

 private:
  LocalPool(PoolOptions options, ScratchFolder folder);

  absl::StatusOr<Daemon> Launch(const std::string& name, Command command) const;

  PoolOptions options_;
  ScratchFolder folder_;
  std::string address_;
  std::optional<Daemon> broker_;
  std::map<std::string, Daemon> workers_;
};

}  // namespace encke::bench
