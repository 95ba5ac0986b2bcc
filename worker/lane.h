// One physical device's queue, and the thread that runs its jobs one after another.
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

#include "worker/adverts.h"
#include "worker/calibrator.h"
#include "worker/executor_process.h"
#include "worker/job_buffers.h"
#include "worker/prefetcher.h"
#include "worker/programs.h"
#include "worker/recent_products.h"

namespace encke::worker {

class Lane {
 public:
  struct Parts {
    Adverts& adverts;
    Experience& experience;
    Calibrator& calibrator;
    const DataPath& data;
    Prefetcher& prefetcher;
    std::filesystem::path caches;
  };

  Lane(Parts parts, FoundDevice found);
  // Abandons the job that is running.
  ~Lane();

  void Add(std::shared_ptr<Task> task);
  // The device is reached in another way from the next job on.
  void Update(FoundDevice found);
  // The device need keep these buffers no longer.
  void Forget(const std::vector<std::string>& names);

 private:
  // An executor serves one user through one API.
  using ExecutorKey = std::pair<v1::Api, std::string>;
  struct Quarantine {
    ExecutorKey key;
    absl::Duration backoff;
    absl::Time next_probe;
  };

  void Serve();
  bool HasDeepQueue();
  // Null when it is time to stop. A task with id 0 stands for a calibration or a probe.
  std::shared_ptr<Task> Next();
  void Calibrate(Task& task);
  v1::Report Attempt(const std::shared_ptr<Task>& task);
  std::optional<v1::Failure> Gather(Task& task, JobBuffers& buffers, v1::Report& report) const;
  Execution Execute(const ExecutorKey& key, Task& task, const ExecutorProcess::Job& job);
  // Sets the times of building and running, and adds them to the kernel's model.
  void Learn(const Task& task, const v1::Workload& workload, const Execution& execution,
             double wall_seconds, v1::Times& times);
  // Notes what an FPGA holds after the kernel has run, and returns whether that is new.
  bool NoteConfiguration(const v1::Request& request);
  void Dismiss(const ExecutorKey& key);
  void MakeRoomForExecutor();
  absl::StatusOr<ExecutorProcess*> ExecutorFor(const ExecutorKey& key);
  // Quarantines the device if it fails a probe, and otherwise frees it.
  absl::Status Examine(const ExecutorKey& key, Task& task);

  const Parts parts_;

  // These are the thread's alone.
  FoundDevice found_;
  bool calibrated_ = false;
  std::optional<v1::Calibration> calibration_;
  Programs programs_{parts_.data};
  RecentProducts products_;
  // As in Device.
  std::string loaded_;
  std::map<ExecutorKey, std::unique_ptr<ExecutorProcess>> executors_;
  std::optional<Quarantine> quarantine_;
  // This executor was killed or has died, so the device gets no job until it has been probed.
  std::optional<ExecutorKey> suspect_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Task>> queue_;
  std::shared_ptr<Task> current_;
  std::optional<FoundDevice> update_;
  std::vector<std::string> to_forget_;
  std::atomic<bool> keeps_buffers_ = false;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace encke::worker
