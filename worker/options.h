// What a worker is started with.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/limits.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"

namespace encke::worker {

struct SandboxOptions {
  bool enabled = true;
  // Beyond what the well-known runtimes need.
  std::vector<std::string> readable;
  std::vector<std::string> writable;
  // Shell patterns for the names of environment variables.
  std::vector<std::string> variables;
  // What no kernel may reach, besides the worker's state.
  std::vector<std::string> secrets;
};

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

}  // namespace encke::worker
