// The executor processes of one device: one for each API and user, so that users share no process.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "worker/devices/discovery.h"

namespace encke::worker {

// Used on one thread, whose end kills the executors. Another may call SpillAll, so the job queue
// uses its pool only while it has the device's turn.
class ExecutorPool {
 public:
  // Each executor holds a runtime, and on a GPU some hundreds of megabytes of its memory.
  static constexpr size_t kMaxExecutors = 8;
  using Key = std::pair<v1::Api, std::string>;

  // `on_stop` is called when an executor is stopped, since the kernels that it built go with it.
  ExecutorPool(const FoundDevice& device, std::filesystem::path caches,
               std::function<void()> on_stop)
      : device_(device), caches_(std::move(caches)), on_stop_(std::move(on_stop)) {}

  // Gives the device to this executor, which is started if need be. The others free their buffers.
  absl::StatusOr<ExecutorProcess*> Acquire(const Key& key);
  // Probes in a new executor with a folder of its own, so that no user can affect the result. If
  // the device no longer has this API, the probe uses another. A device that serves one process is
  // first taken from the others, so there the caller needs the turn.
  absl::Status RunProbe(v1::Api api, Task& task);
  void Stop(Key key);
  void StopAll();
  // Stops those that have run nothing for this long. Returns when to call it again.
  absl::Time StopIdle(absl::Duration idle);
  // Like StopAll, but does not call `on_stop`.
  void Shutdown() { executors_.clear(); }

  // Has every executor free these buffers in the device's memory.
  void Forget(const std::vector<std::string>& names);
  // Empties every executor's part of the device's memory, and waits for that.
  void SpillAll();
  size_t size() const { return executors_.size(); }

 private:
  const FoundDevice& device_;
  const std::filesystem::path caches_;
  const std::function<void()> on_stop_;
  std::map<Key, std::unique_ptr<ExecutorProcess>> executors_;
};

}  // namespace encke::worker
