// Runs one context's slices in an executor of its own, so that a crash or a kill harms no other.
#pragma once

#include <mutex>
#include <span>

#include "base/mapping.h"
#include "worker/contexts/usage_meter.h"
#include "worker/run/device_queue.h"

namespace encke::worker {

// Used on the reservation's thread, which the executor does not outlive.
class ContextExecutor {
 public:
  ContextExecutor(const DeviceServices& services, DeviceQueue& queue, const FoundDevice& found,
                  std::shared_ptr<Task> task, UsageMeter& meter);

  // Starts the executor, and has it open the device.
  std::optional<v1::Failure> Start();
  // Builds the slice's kernels if need be, and runs it in turns on the device. `needed_bytes`
  // counts the context's arrays and the launches' own. After a failure, the executor has gone.
  v1::Completion Run(internal::Execute& slice, std::span<const int> files, uint64_t needed_bytes);
  // An FPGA serves one process at a time, so its context keeps the turn throughout.
  bool holds_device() const { return held_turn_ != nullptr; }
  // Whether it has done so for long enough, and someone else is waiting.
  bool MustGiveWay() const;

 private:
  // Null if the reservation ends first.
  DeviceTurns::Turn AwaitTurn();
  std::optional<v1::Failure> Build(const std::string& kernel);
  // May end before the slice's last command, if others want the device.
  v1::Completion RunTurn(internal::Execute& slice, std::vector<int> files, uint64_t needed_bytes);
  Execution Execute(internal::Execute& message, std::span<const int> files);
  // Tells a faulty device from a faulty kernel, and stops the executor.
  v1::Failure Diagnose(Execution& execution);
  void Spill();

  const DeviceServices& services_;
  DeviceQueue& queue_;
  const FoundDevice& found_;
  const std::shared_ptr<Task> task_;
  const v1::ReservationAssignment& reservation_;
  UsageMeter& meter_;
  ProgramFetcher programs_{services_.context};
  // The flag of Execute::launches_ahead.
  Fd wanted_file_;
  std::optional<Mapping> wanted_;
  // Declared before the executor, which must close the board first.
  DeviceTurns::Turn held_turn_;
  absl::Time held_since_;

  // Another thread may make the executor spill. The mutex guards the two members below.
  std::mutex mutex_;
  ExecutorPool executors_{found_, services_.caches, [] {}};
  ExecutorProcess* executor_ = nullptr;
  DeviceResidents::Resident resident_{queue_.shared().residents, [this] { Spill(); }};
};

}  // namespace encke::worker
