#include "bench/replay/world.h"

#include <algorithm>
#include <cmath>

namespace encke::replay {

World::World(const Scenario& scenario) : scenario_(scenario), lanes_(scenario.devices.size()) {
  if (scenario.noise_seed) noise_.emplace(*scenario.noise_seed);
}

Times World::Spent(size_t device) const {
  const Lane& lane = lanes_[device];
  const double build = std::min(lane.head.build, now_ - lane.head_since);
  return {build, now_ - lane.head_since - build};
}

void World::StartHead(size_t device) {
  Lane& lane = lanes_[device];
  if (lane.queue.empty()) return;
  const Scenario::Task& task = TaskOf(lane.queue.front());
  lane.head_since = now_;
  lane.head = {lane.built.contains(task.kernel) ? 0 : scenario_.build_seconds,
               task.seconds[device]};
  if (!noise_) return;
  if (lane.head.build > 0) lane.head.build = noise_->Stretch(now_, lane.head.build);
  lane.head.run = noise_->Stretch(now_ + lane.head.build, lane.head.run);
}

void World::Assign(size_t job, size_t device) {
  lanes_[device].queue.push_back(job);
  if (lanes_[device].queue.size() == 1) StartHead(device);
}

void World::Recall(size_t job, size_t device) {
  Lane& lane = lanes_[device];
  const bool running = !lane.queue.empty() && lane.queue.front() == job;
  if (running && Spent(device).run > 0) lane.built.insert(TaskOf(job).kernel);
  std::erase(lane.queue, job);
  if (running) StartHead(device);
}

void World::Toggle(size_t device, Policy& policy) {
  Lane& lane = lanes_[device];
  lane.present = !lane.present;
  lane.present ? policy.Join(device) : policy.Leave(device, std::exchange(lane.queue, {}));
}

absl::StatusOr<Outcome> World::Run(Policy& policy) {
  const size_t jobs = scenario_.jobs.size();
  std::vector<size_t> done_by(lanes_.size());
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
      for (size_t device = 0; device < lanes_.size(); ++device) {
        const Lane& lane = lanes_[device];
        if (lane.queue.empty()) continue;
        const double end = lane.head_since + lane.head.build + lane.head.run + kOverheadSeconds;
        if (end <= next) std::tie(next, ending) = std::pair(end, device);
      }
      if (std::isinf(next)) return absl::InternalError("the policy left jobs unplaced");
      now_ = next;
    }
    const size_t job = lanes_[*ending].queue.front();
    const Times times = lanes_[*ending].head;
    Recall(job, *ending);
    policy.Finish(job, *ending, times);
    ++done_by[*ending];
    --awaited[client_of[job]];
  }
  return Outcome{now_, std::move(done_by)};
}

}  // namespace encke::replay
