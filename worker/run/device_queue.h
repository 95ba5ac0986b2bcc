// One physical device's queue, and the thread that runs its jobs one after another. A job that must
// wait for its client or for memory does so on another thread, and the jobs behind it go ahead.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/thread_pool.h"
#include "worker/buffers/job_buffers.h"
#include "worker/buffers/prefetcher.h"
#include "worker/control/device_publisher.h"
#include "worker/devices/calibrator.h"
#include "worker/executors/executor_process.h"
#include "worker/run/program_fetcher.h"
#include "worker/run/recent_products.h"

namespace encke::worker {

class DeviceQueue {
 public:
  struct Parts {
    DevicePublisher& publisher;
    ModelStore& model_store;
    Calibrator& calibrator;
    const TaskContext& data;
    Prefetcher& prefetcher;
    std::filesystem::path caches;
  };

  DeviceQueue(Parts parts, FoundDevice found);
  // Abandons the job that is running.
  ~DeviceQueue();

  void Add(std::shared_ptr<Task> task);
  // The device is reached in another way from the next job on.
  void Update(FoundDevice found);
  // The device need keep these buffers no longer.
  void Forget(const std::vector<std::string>& names);
  // Frees the memory of recalled jobs that were waiting for the device.
  void DropRecalled();

 private:
  // A task whose turn has come.
  struct Attempt {
    std::shared_ptr<Task> task;
    v1::Report report;
    internal::Execute message;
    // Set from when it begins to gather its inputs. It refers to the members above.
    std::unique_ptr<JobBuffers> buffers;
    absl::Time gathered_at;
  };
  // An executor serves one user through one API.
  using ExecutorKey = std::pair<v1::Api, std::string>;
  struct Quarantine {
    v1::Api api;
    absl::Duration backoff;
    absl::Time next_probe;
  };

  void Serve();
  bool HasDeepQueue();
  // Null when it is time to stop. A task with id 0 stands for a calibration or a probe.
  std::shared_ptr<Attempt> Next();
  void Calibrate(Task& task);
  // Takes it to its report, unless it has to wait. Next then gives it again, with its inputs.
  void Advance(const std::shared_ptr<Attempt>& attempt);
  // Reports an attempt whose inputs cannot be had, and is then false.
  bool Gather(Attempt& attempt);
  void GatherInBackground(const std::shared_ptr<Attempt>& attempt);
  v1::Report Run(Attempt& attempt);
  void Finish(Attempt& attempt, const v1::Report& report);
  Execution Execute(const ExecutorKey& key, Task& task, const ExecutorProcess::Job& job);
  // Sets the times of building and running, and adds them to the kernel's model.
  void Learn(const Task& task, const v1::Workload& workload, const Execution& execution,
             double wall_seconds, v1::Times& times);
  // Notes what an FPGA holds after the kernel has run, and returns whether that is new.
  bool NoteConfiguration(const v1::Request& request);
  void Stop(const ExecutorKey& key);
  void MakeRoomForExecutor();
  absl::StatusOr<ExecutorProcess*> ExecutorFor(const ExecutorKey& key);
  // Runs the probe through that API, or through another if the device no longer has it.
  absl::Status RunProbe(v1::Api api, Task& task) const;
  // Quarantines the device if it fails a probe, and otherwise frees it.
  absl::Status Examine(v1::Api api, Task& task);

  const Parts parts_;

  // These are the thread's alone.
  FoundDevice found_;
  bool calibrated_ = false;
  std::optional<v1::Calibration> calibration_;
  ProgramFetcher programs_{parts_.data};
  RecentProducts products_;
  // As in Device.
  std::string loaded_;
  std::map<ExecutorKey, std::unique_ptr<ExecutorProcess>> executors_;
  std::optional<Quarantine> quarantine_;
  // An executor of this API was killed or has died, so the device gets no job until it is probed.
  std::optional<v1::Api> suspect_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Task>> queue_;
  // These have their inputs and all their memory, and run before those in the queue.
  std::deque<std::shared_ptr<Attempt>> gathered_;
  std::shared_ptr<Task> current_;
  std::optional<FoundDevice> update_;
  std::vector<std::string> to_forget_;
  std::atomic<bool> keeps_buffers_ = false;
  bool stopping_ = false;
  // A thread starts only when all the others are waiting, and each late client keeps a few.
  ThreadPool gatherers_{1024};
  std::jthread thread_;
};

}  // namespace encke::worker
