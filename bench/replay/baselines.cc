#include <cmath>
#include <set>

#include "base/status.h"
#include "bench/replay/policies.h"

namespace encke::replay {
namespace {

// Keeps the jobs that are on no device, oldest first.
class Baseline : public Policy {
 public:
  explicit Baseline(const Scenario& scenario) : world_(scenario) {}

  absl::StatusOr<Outcome> Run() { return world_.Run(*this); }

  void Join(size_t) override {}
  void Leave(size_t, const std::deque<size_t>& jobs) override {
    waiting_.insert(jobs.begin(), jobs.end());
  }
  void Submit(size_t job) override { waiting_.insert(job); }
  void Finish(size_t, size_t, Times) override {}

 protected:
  size_t devices() const { return world_.scenario().devices.size(); }
  size_t TakeOldest() { return waiting_.extract(waiting_.begin()).value(); }

  World world_;
  std::set<size_t> waiting_;
};

class FirstFree final : public Baseline {
 public:
  using Baseline::Baseline;

  double Act() override {
    for (size_t device = 0; device < devices() && !waiting_.empty(); ++device) {
      if (world_.present(device) && world_.queue(device).empty())
        world_.Assign(TakeOldest(), device);
    }
    return INFINITY;
  }
};

class OneDevice final : public Baseline {
 public:
  OneDevice(const Scenario& scenario, size_t device) : Baseline(scenario), device_(device) {}

  double Act() override {
    while (world_.present(device_) && !waiting_.empty()) world_.Assign(TakeOldest(), device_);
    return INFINITY;
  }

 private:
  const size_t device_;
};

class HistoryOnly final : public Baseline {
 public:
  using Baseline::Baseline;

  void Finish(size_t job, size_t device, Times) override {
    seen_.emplace(&world_.TaskOf(job), device);
  }

  double Act() override {
    while (!waiting_.empty()) {
      const size_t job = TakeOldest();
      // Devices that have not run it come first.
      std::tuple<bool, double, size_t> best = {true, INFINITY, 0};
      for (size_t device = 0; device < devices(); ++device) {
        if (!world_.present(device)) continue;
        double finish = 0;
        for (const size_t ahead : world_.queue(device)) finish += Expected(ahead, device);
        if (finish > 0) finish = std::max(0.0, finish - world_.Spent(device).run);
        best = std::min(best, {seen_.contains({&world_.TaskOf(job), device}),
                               finish + Expected(job, device), device});
      }
      world_.Assign(job, std::get<2>(best));
    }
    return INFINITY;
  }

 private:
  // For a queue's length, another device's time is better than none.
  double Expected(size_t job, size_t device) const {
    const Scenario::Task* task = &world_.TaskOf(job);
    auto known = seen_.find({task, device});
    if (known == seen_.end()) known = seen_.lower_bound({task, 0});
    return kOverheadSeconds +
           (known != seen_.end() && known->first == task ? task->seconds[known->second] : 0);
  }

  std::set<std::pair<const Scenario::Task*, size_t>> seen_;
};

}  // namespace

absl::StatusOr<Outcome> ReplayFirstFree(const Scenario& scenario) {
  return FirstFree(scenario).Run();
}

absl::StatusOr<Outcome> ReplayBestFixed(const Scenario& scenario) {
  ENCKE_ASSIGN(Outcome best, ReplayFirstFree(scenario));
  for (size_t device = 0; device < scenario.devices.size(); ++device) {
    // It fails if the device leaves for good.
    const absl::StatusOr<Outcome> alone = OneDevice(scenario, device).Run();
    if (alone.ok() && alone->seconds < best.seconds) best = *alone;
  }
  return best;
}

absl::StatusOr<Outcome> ReplayHistoryOnly(const Scenario& scenario) {
  return HistoryOnly(scenario).Run();
}

}  // namespace encke::replay
