// A running worker: it advertises this host's devices, and runs what is assigned to them.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/limits.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"
#include "worker/executors/confinement.h"

namespace encke::worker {

struct Options {
  std::vector<rpc::Address> brokers;
  // With a token, its buffers too are served by TLS, and only for a grant.
  rpc::ChannelOptions channel;
  std::string name;
  std::filesystem::path state;
  std::map<std::string, std::string> labels;
  // Where buffers are served over TCP. If empty, the address from which a TCP broker is reached.
  std::vector<std::string> data_ips;
  // Move buffers over TCP even on one host.
  bool tcp_only = false;
  bool no_rdma = false;
  // The most memory for buffers; the rest go to disk. If unset, three quarters of the host's
  // memory.
  std::optional<uint64_t> buffer_budget_bytes;
  // Measure new hardware before it is offered.
  bool calibrate = true;
  // FPGAs take no source, even if their runtime has a compiler.
  bool binaries_only = false;
  // How long the broker waits for a silent worker before it moves the worker's jobs.
  absl::Duration lease = absl::Seconds(10);
  // If set, it exists while the worker is in the pool and takes jobs.
  std::filesystem::path ready_file;
  SandboxOptions sandbox;
  Limits limits;
};

class Worker {
 public:
  static absl::StatusOr<std::unique_ptr<Worker>> Start(const Options& options);
  virtual ~Worker() = default;

  // Serves until it has drained or is stopped. While no broker answers, it keeps trying.
  virtual absl::Status Run() = 0;

  // These are safe from any thread.
  // Takes no more jobs, finishes those it has, and leaves.
  virtual void Drain() = 0;
  // Leaves now. Its jobs run elsewhere.
  virtual void Stop() = 0;
  // Looks for new devices now.
  virtual void Rescan() = 0;
};

}  // namespace encke::worker
