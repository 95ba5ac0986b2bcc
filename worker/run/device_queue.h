// One physical device's queue, and the thread that runs its jobs one after another. A job that must
// wait for its client or for memory does so on another thread, and the jobs behind it go ahead.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/thread_pool.h"
#include "worker/run/attempt_runner.h"

namespace encke::worker {

class DeviceQueue {
 public:
  DeviceQueue(DeviceServices services, FoundDevice found);
  // Abandons the job that is running.
  ~DeviceQueue();

  void Add(std::shared_ptr<Task> task);
  // The device's runtimes have changed. That takes effect from the next job on.
  void Update(FoundDevice found);
  // Frees these buffers in the device's memory.
  void Forget(const std::vector<std::string>& names);
  // Frees the memory of recalled jobs that were waiting for the device.
  void DropRecalled();
  // A context's executor of this API has died, so the device is probed before the next job.
  void MarkSuspect(v1::Api api);
  // For a caller that has the device's turn, and needs the device to itself.
  void StopExecutors() { executors_.StopAll(); }
  SharedDevice& shared() { return shared_; }

 private:
  void Serve();
  // Null when it is time to stop. A task with id 0 stands for a calibration or a probe.
  std::shared_ptr<Attempt> Next();
  // Runs and reports the attempt. If it must wait for its inputs, Next returns it again later.
  void Advance(const std::shared_ptr<Attempt>& attempt);
  // Runs the attempt together with the jobs right behind it that are as tiny. Returns false if
  // there are none.
  bool AdvanceBatch(const std::shared_ptr<Attempt>& first);
  // Runs `use` on the executors in a turn that is charged to no user.
  void WithExecutors(absl::FunctionRef<void()> use);
  // Takes a turn for `open_device` if the device serves one process at a time.
  void Alone(absl::FunctionRef<void()> open_device);
  void GatherInBackground(const std::shared_ptr<Attempt>& attempt);
  void Finish(Attempt& attempt, const v1::Report& report, bool more_follow = false);

  const DeviceServices services_;
  SharedDevice shared_;

  // Only the device's thread changes these.
  FoundDevice found_;
  bool calibrated_ = false;
  // An idle executor holds some of a GPU's memory, and all of a GPU in exclusive-process mode.
  const absl::Duration idle_time_ =
      found_.device.kind() == v1::Device::GPU
          ? found_.launchers[0].confinement->limits().gpu_idle_time.duration()
          : absl::InfiniteDuration();
  absl::Time idle_check_ = absl::InfiniteFuture();
  ExecutorPool executors_;
  DeviceHealth health_;
  AttemptRunner runner_{services_, found_, executors_, health_, shared_};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Task>> queue_;
  // Attempts that have their inputs and all their memory. They run before those in `queue_`.
  std::deque<std::shared_ptr<Attempt>> gathered_;
  std::shared_ptr<Task> current_;
  std::optional<FoundDevice> update_;
  std::optional<v1::Api> suspect_;
  std::vector<std::string> to_forget_;
  std::stop_source stopping_;
  // The limit is high since each late client blocks a few threads. They start only on demand.
  ThreadPool gatherers_{1024};
  std::jthread thread_;
};

}  // namespace encke::worker
