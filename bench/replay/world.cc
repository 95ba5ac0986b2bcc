#include "bench/replay/world.h"

#include <algorithm>
#include <cmath>

namespace encke::replay {

World::World(const Scenario& scenario) : scenario_(scenario), devices_(scenario.devices.size()) {
  if (scenario.noise_seed) noise_.emplace(*scenario.noise_seed);
}

Times World::Spent(size_t device) const {
  const DeviceState& state = devices_[device];
  const double build = std::min(state.head.build, now_ - state.head_since);
  return {build, now_ - state.head_since - build};
}

void World::StartHead(size_t device) {
  DeviceState& state = devices_[device];
  if (state.queue.empty()) return;
  const Scenario::Task& task = TaskOf(state.queue.front());
  state.head_since = now_;
  state.head = {state.built.contains(task.kernel) ? 0 : scenario_.build_seconds,
                task.seconds[device]};
  if (!noise_) return;
  if (state.head.build > 0) state.head.build = noise_->Stretch(now_, state.head.build);
  state.head.run = noise_->Stretch(now_ + state.head.build, state.head.run);
}

void World::Assign(size_t job, size_t device) {
  devices_[device].queue.push_back(job);
  if (devices_[device].queue.size() == 1) StartHead(device);
}

void World::Recall(size_t job, size_t device) {
  DeviceState& state = devices_[device];
  const bool running = !state.queue.empty() && state.queue.front() == job;
  if (running && Spent(device).run > 0) state.built.insert(TaskOf(job).kernel);
  std::erase(state.queue, job);
  if (running) StartHead(device);
}

void World::Toggle(size_t device, Policy& policy) {
  DeviceState& state = devices_[device];
  state.present = !state.present;
  state.present ? policy.Join(device) : policy.Leave(device, std::exchange(state.queue, {}));
}

absl::StatusOr<Outcome> World::Run(Policy& policy) {
  const size_t jobs = scenario_.jobs.size();
  std::vector<size_t> done_by(devices_.size());
  // The client of each job that has been submitted, and how many jobs each client waits for.
  std::vector<size_t> client_of;
  std::vector<size_t> awaited(scenario_.clients);
  auto change = scenario_.changes.begin();
  for (size_t finished = 0; finished < jobs; ++finished) {
    for (; change != scenario_.changes.end() && change->finished <= finished; ++change) {
      Toggle(change->device, policy);
    }
    for (size_t client = 0; client < awaited.size(); ++client) {
      if (awaited[client] > 0) continue;
      for (; awaited[client] < scenario_.batch && client_of.size() < jobs; ++awaited[client]) {
        client_of.push_back(client);
        policy.Submit(client_of.size() - 1);
      }
    }
    std::optional<size_t> ending;
    while (!ending) {
      double next = policy.Act();
      for (size_t device = 0; device < devices_.size(); ++device) {
        const DeviceState& state = devices_[device];
        if (state.queue.empty()) continue;
        const double end = state.head_since + state.head.build + state.head.run + kOverheadSeconds;
        if (end <= next) std::tie(next, ending) = std::pair(end, device);
      }
      if (std::isinf(next)) return absl::InternalError("the policy left jobs unplaced");
      now_ = next;
    }
    const size_t job = devices_[*ending].queue.front();
    const Times times = devices_[*ending].head;
    Recall(job, *ending);
    policy.Finish(job, *ending, times);
    ++done_by[*ending];
    --awaited[client_of[job]];
  }
  return Outcome{now_, std::move(done_by)};
}

}  // namespace encke::replay
