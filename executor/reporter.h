// Tells the worker when to pause and restart one job's timeout. Thread-safe.
#pragma once

#include <mutex>

#include "base/channel.h"

namespace encke::executor {

class Reporter {
 public:
  explicit Reporter(Channel& channel) : channel_(channel) {}

  // Call before work that may be slow through no fault of the kernel. Repeats send nothing.
  void Preparing() { SetPreparing(true); }
  // Sends nothing unless the job was preparing, so a warm job costs no frame.
  void Started() { SetPreparing(false); }

 private:
  void SetPreparing(bool preparing);

  Channel& channel_;
  std::mutex mutex_;
  bool preparing_ = false;
};

}  // namespace encke::executor
