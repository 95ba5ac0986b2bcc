#include "bench/replay/scenario.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "base/status.h"
#include "bench/replay/noise.h"

namespace encke::replay {
namespace {

constexpr size_t kJobsPerDevice = 4;
constexpr size_t kChanges = 12;

v1::Device DeviceOf(const std::string& name, v1::Device::Kind kind, size_t number) {
  v1::Device device;
  device.set_worker(absl::StrCat("w", number));
  device.set_id(device.worker() + "/d");
  device.set_name(name);
  device.set_kind(kind);
  device.set_state(v1::Device::READY);
  device.add_runtimes()->set_api(v1::API_OPENCL);
  device.mutable_runtimes(0)->set_max_group_size(1);
  return device;
}

void Calibrate(Scenario& scenario) {
  const Scenario::Task calibration = std::ranges::max(
      scenario.tasks, {}, [](const Scenario::Task& task) { return task.workload.work_items(); });
  for (size_t i = 0; i < scenario.devices.size(); ++i) {
    double shortest = INFINITY;
    for (const Scenario::Task& task : scenario.tasks) {
      if (task.kernel == calibration.kernel) shortest = std::min(shortest, task.seconds[i]);
    }
    const double speed =
        predictors::Size::Of(calibration.workload).operations / calibration.seconds[i];
    v1::Calibration& rates = *scenario.devices[i].mutable_calibration();
    rates.set_launch_seconds(shortest);
    rates.set_operations_per_second(speed);
    rates.set_serial_operations_per_second(speed);
    // A trace's times are without transfers.
    rates.set_memory_bytes_per_second(1e18);
    rates.set_transfer_bytes_per_second(1e18);
  }
  std::erase_if(scenario.tasks,
                [&](const auto& task) { return task.kernel == calibration.kernel; });
}

// Half of the devices are present from the start. Then one joins and one leaves by turns.
void DrawChanges(Scenario& scenario, std::mt19937_64& random) {
  std::vector<size_t> absent(scenario.devices.size());
  std::iota(absent.begin(), absent.end(), 0);
  std::vector<size_t> present;
  const auto move = [&](std::vector<size_t>& from, std::vector<size_t>& to, size_t finished) {
    const auto device = from.begin() + random() % from.size();
    scenario.changes.push_back({finished, to.emplace_back(*device)});
    from.erase(device);
  };
  while (present.size() < scenario.devices.size() / 2) move(absent, present, 0);
  for (size_t i = 1; i <= kChanges; ++i) {
    const size_t finished = scenario.jobs.size() * i / (kChanges + 1);
    i % 2 == 1 ? move(absent, present, finished) : move(present, absent, finished);
  }
}

}  // namespace

absl::StatusOr<Scenario> Scenario::Draw(std::span<const predictors::TraceRow> rows, size_t jobs,
                                        uint64_t seed) {
  std::map<std::string, std::vector<const predictors::TraceRow*>> by_device;
  size_t most = 0;
  for (const predictors::TraceRow& row : rows) {
    by_device[row.device].push_back(&row);
    most = std::max(most, by_device[row.device].size());
  }
  std::erase_if(by_device, [&](const auto& entry) { return entry.second.size() < most / 2; });
  Scenario scenario;
  std::map<std::pair<std::string, uint64_t>, Task> tasks;
  for (const auto& [name, runs] : by_device) {
    for (const predictors::TraceRow* run : runs) {
      const auto key = std::pair(run->kernel, predictors::IdentityOf(run->workload));
      Task& task = tasks.try_emplace(key, Task{run->kernel, run->workload}).first->second;
      if (task.seconds.size() == scenario.devices.size()) task.seconds.push_back(run->seconds);
    }
    scenario.devices.push_back(DeviceOf(name, runs[0]->kind, scenario.devices.size()));
  }
  for (auto& [key, task] : tasks) {
    if (task.seconds.size() == scenario.devices.size()) scenario.tasks.push_back(std::move(task));
  }
  if (!scenario.tasks.empty()) Calibrate(scenario);
  if (scenario.devices.size() < 2 || scenario.tasks.empty()) {
    return Invalid("the trace needs two kernels that have run alike on two devices or more");
  }
  std::mt19937_64 random(seed);
  while (scenario.jobs.size() < jobs) scenario.jobs.push_back(random() % scenario.tasks.size());
  DrawChanges(scenario, random);
  scenario.clients = kJobsPerDevice * scenario.devices.size();
  return scenario;
}

Scenario Scenario::NoisyHost(size_t jobs, uint64_t seed) {
  Scenario scenario{.clients = 2, .batch = 8, .build_seconds = 0.3, .noise_seed = seed};
  Task product{.kernel = "product", .seconds = {0.7e-3, 10.5e-3}};
  product.workload.set_work_items(65536);
  Task calibration{.kernel = "gauge"};
  calibration.workload.set_work_items(2 * product.workload.work_items());
  Noise noise(~seed);
  for (size_t device = 0; device < product.seconds.size(); ++device) {
    scenario.devices.push_back(DeviceOf(absl::StrCat("runtime ", device), v1::Device::CPU, device));
    scenario.changes.push_back({0, device});
    // A calibration does not show how much better one runtime vectorises this kernel.
    calibration.seconds.push_back(noise.Stretch(static_cast<double>(1 + device), 2e-3));
  }
  scenario.tasks = {product, calibration};
  Calibrate(scenario);
  for (v1::Device& device : scenario.devices) {
    device.mutable_calibration()->set_launch_seconds(20e-6);
    device.mutable_calibration()->set_build_seconds(scenario.build_seconds);
  }
  scenario.jobs.resize(jobs);
  return scenario;
}

}  // namespace encke::replay
