// What `encke bench` measures: the cost of a job beside that of a bare gRPC round trip.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace encke::bench {

struct Options {
  // The pool to measure. If empty, one is started for the run.
  std::string brokers;
  // Allows TCP to `brokers` without credentials.
  bool insecure = false;
  std::string token;
  // The pool that is started listens on loopback TCP instead of a Unix socket.
  bool tcp = false;
  // Moves buffers over TCP even on one host.
  bool tcp_only = false;
  // About a second instead of ten, for rougher figures.
  bool quick = false;
  // The `encke` program, which runs the pool and the echo server. If empty, this installation's.
  std::filesystem::path program;
};

// Every job computes c[i] = a[i] + 1, and every result is checked.
struct Report {
  // Jobs of 4 KiB, one at a time.
  double p50_us = 0;
  double p99_us = 0;
  // The same jobs, pipelined.
  double jobs_per_s = 0;
  // Pipelined and detached: each job is made durable, runs, and has its result fetched.
  double detached_jobs_per_s = 0;
  // The median for 64 MiB in and 64 MiB out.
  double bulk_ms = 0;
  // The same, with both arrays allocated in shared memory.
  double shared_bulk_ms = 0;
  // The median round trip of a bare gRPC stream on this host, over the same kind of socket.
  double echo_us = 0;
  // p50_us, and the time for each pipelined job, in units of echo_us.
  double p50_round_trips = 0;
  double round_trips_per_job = 0;
  // The device that ran most of the single jobs.
  std::string device;
};

// A job that fails or gives a wrong result is INTERNAL.
absl::StatusOr<Report> Run(const Options& options);

// For `encke bench --serve-echo ADDRESS`, which Run starts. Serves until it is killed.
absl::Status ServeEcho(const std::string& address);

}  // namespace encke::bench
