// `encke worker` offers this host's devices to a broker. `encke up` uses these parts of it.
#pragma once

#include "cli/input/daemon_flags.h"
#include "cli/input/signals.h"
#include "rpc/destination.h"
#include "worker/worker.h"

namespace encke::cli {

struct WorkerFlags {
  OptionalText name;
  Words labels;
  Words data_ips;
  OptionalText data_port;
  Words data_advertise;
  bool gpu_direct = false;
  OptionalText buffer_memory;
  OptionalText lease;
  OptionalText ready_file;
  bool no_calibration = false;
  bool binaries_only = false;

  Words sandbox_readable;
  Words sandbox_writable;
  Words sandbox_variables;
  bool no_sandbox = false;
};

void DefineWorkerFlags(Syntax& command, WorkerFlags& flags);

// The caller has yet to set the state folder, whose name depends on the worker's name.
absl::StatusOr<worker::Options> WorkerOptions(const CommonFlags& common, const DaemonFlags& daemon,
                                              const WorkerFlags& flags, rpc::Destination brokers,
                                              Limits::Roles roles);

// SIGHUP rescans the devices. Any other signal drains the worker, and a second one stops it.
absl::Status RunUntilSignalled(worker::Worker& worker, const BlockedSignals& signals);

}  // namespace encke::cli
