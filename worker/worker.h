// A running worker: it publishes this host's devices, and runs what is assigned to them.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "worker/options.h"

namespace encke::worker {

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
