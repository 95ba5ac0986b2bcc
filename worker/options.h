// The options with which a worker is started.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/limits.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"
#include "transport/server.h"

namespace encke::worker {

struct SandboxOptions {
  bool enabled = true;
  // Paths that executors may use, besides those that the well-known runtimes need.
  std::vector<std::string> readable;
  std::vector<std::string> writable;
  // Shell patterns for more environment variables that executors inherit.
  std::vector<std::string> variables;
  // Paths that no kernel may reach, besides the worker's state folder.
  std::vector<std::string> secrets;
};

struct Options {
  std::vector<rpc::Address> brokers;
  // If this has a token, the worker also serves its buffers by TLS, and only for a grant.
  rpc::ChannelOptions channel;
  std::string name;
  std::filesystem::path state;
  std::map<std::string, std::string> labels;
  // Where buffers are served over TCP: addresses, interfaces or subnets. If empty, DataAddresses
  // chooses.
  std::vector<std::string> data_ips;
  // These two are as in transport::Listening.
  int data_port = 0;
  std::vector<std::string> data_advertise;
  transport::RdmaMarking marking;
  // Let NICs write inputs straight into a GPU's memory.
  bool gpu_direct = false;
  // Move buffers over TCP even on one host.
  bool tcp_only = false;
  bool no_rdma = false;
  // Memory for buffers, beyond which they spill to disk. By default, 3/4 of UsableMemoryBytes.
  std::optional<uint64_t> buffer_budget_bytes;
  // Measure new hardware before it is offered.
  bool calibrate = true;
  // FPGAs take no source, even if their runtime has a compiler.
  bool binaries_only = false;
  // How long the broker waits for a silent worker before it moves the worker's jobs.
  absl::Duration lease = absl::Seconds(10);
  // If set, this file exists while the worker is in the pool and takes jobs.
  std::filesystem::path ready_file;
  SandboxOptions sandbox;
  Limits limits;
};

}  // namespace encke::worker
