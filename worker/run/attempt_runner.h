// Takes one attempt on one device from its assignment to its report.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "worker/buffers/job_buffers.h"
#include "worker/buffers/prefetcher.h"
#include "worker/control/device_publisher.h"
#include "worker/devices/calibrator.h"
#include "worker/run/device_health.h"
#include "worker/run/device_residents.h"
#include "worker/run/device_turns.h"
#include "worker/run/executor_pool.h"
#include "worker/run/input_preloader.h"
#include "worker/run/recent_products.h"
#include "worker/run/run_sample.h"
#include "worker/run/trial_runner.h"

namespace encke::worker {

// What the devices of one worker share.
struct DeviceServices {
  DevicePublisher& publisher;
  ModelStore& model_store;
  Calibrator& calibrator;
  const TaskContext& context;
  Prefetcher& prefetcher;
  std::filesystem::path caches;
  bool gpu_direct = false;
};

// What a device's job queue shares with its contexts.
struct SharedDevice {
  DeviceTurns turns;
  DeviceResidents residents;
};

struct Attempt {
  std::shared_ptr<Task> task;
  v1::Report report;
  internal::Execute message;
  // Set by Prepare. It refers to the members above.
  std::unique_ptr<JobBuffers> buffers;
  absl::Time gathered_at;
  // Held from the first preload until the attempt has run.
  DeviceTurns::Turn turn;
};

// Used on the device's thread, except for Gather and keeps_buffers.
class AttemptRunner {
 public:
  AttemptRunner(const DeviceServices& services, const FoundDevice& found, ExecutorPool& executors,
                DeviceHealth& health, SharedDevice& shared)
      : services_(services),
        found_(found),
        executors_(executors),
        health_(health),
        shared_(shared) {}

  // Measures the device, unless its hardware has been measured before, and publishes the result.
  void Calibrate(Task& task);

  // The steps of an attempt, in order. The first two return a report only if it must end there.
  // Prepare is called again after a wait for the inputs, since the device may have changed.
  std::optional<v1::Report> Prepare(Attempt& attempt);
  std::optional<v1::Report> Gather(Attempt& attempt, InputGatherer::Preload preload = {}) const;
  // In place of Gather, on the device's thread, if Run follows at once.
  std::optional<v1::Report> GatherToDevice(Attempt& attempt);
  v1::Report Run(Attempt& attempt);
  // In place of Run, for jobs that can share a batch. If it returns true, each has its final
  // report. Otherwise each must be run alone, which shows which of them fails or prints.
  bool RunTogether(std::span<const std::shared_ptr<Attempt>> attempts);
  // Whether the job's kernel has just succeeded here without printing, so that a batch may too.
  bool MayBatch(const v1::JobAssignment& job) const;

  // Whether the last job left any buffer in the device's memory.
  bool keeps_buffers() const { return keeps_buffers_; }

 private:
  absl::StatusOr<v1::Arrival::DeviceCopy> Preload(Attempt& attempt, const Input& input,
                                                  const storage::Region& region,
                                                  const InputGatherer::Get& get);
  // Needs a turn on the device.
  Execution ExecuteInTurn(Attempt& attempt, const TrialRunner::Run& run);
  // Needs a turn too. Returns the attempt's report if it ends with the trial.
  std::optional<v1::Report> RunTrial(Attempt& attempt);
  // Tries once more if the executor had died before it was given the job.
  Execution Execute(Task& task, const ExecutorPool::Key& key, const ExecutorProcess::Job& job);
  v1::Report Deliver(Attempt& attempt, internal::Done& done);
  // Puts the build and run times in the report, and adds them to the kernel's model.
  void RecordRun(Attempt& attempt, const Execution& execution, double wall_seconds);
  Reconfiguration NoteConfiguration(const v1::Request& request);

  const DeviceServices& services_;
  const FoundDevice& found_;
  ExecutorPool& executors_;
  DeviceHealth& health_;
  SharedDevice& shared_;
  std::optional<v1::Calibration> calibration_;
  ProgramFetcher programs_{services_.context};
  InputPreloader preloader_{executors_, services_.gpu_direct};
  RecentProducts products_;
  FpgaState fpga_;
  // The kernel of the last job, if that succeeded and printed nothing.
  std::string quiet_kernel_;
  std::atomic<bool> keeps_buffers_ = false;
  DeviceResidents::Resident resident_{shared_.residents, [this] {
                                        executors_.SpillAll();
                                        resident_.set_bytes(0);
                                      }};
};

}  // namespace encke::worker
