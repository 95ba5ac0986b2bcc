#include "broker/placement/backlog_planner.h"

#include <algorithm>
#include <cmath>
#include <deque>

namespace encke::broker {
namespace {

// One pass looks at no more jobs than this, so that its cost does not grow with the backlog.
constexpr size_t kMaxVisits = 4096;
// An explanation plans this many jobs of each queue ahead singly, and the rest in bulk.
constexpr size_t kMaxExplained = 256;
constexpr size_t kMaxUpcoming = 128;

// A batch may last as long as this many reconfigurations, so they take a tenth of the time at most.
constexpr double kBatchReconfigurations = 10;
constexpr double kLeastBatchSeconds = 1;
constexpr size_t kMaxBatchedQueues = 1024;

constexpr char kBatchedReason[] =
    "it is configured for this job, which goes ahead of older ones that would reconfigure it";

bool BatchMayContinue(const Candidate& candidate, const DevicePool& pool, absl::Time now) {
  const PoolDevice& fpga = *candidate.device;
  const std::string& kernel = candidate.variant->kernel;
  const predictors::Setup setup =
      candidate.needs().binary ? predictors::PredictLoading(pool.models(), kernel, fpga.spec)
                               : predictors::PredictSetup(pool.models(), kernel, fpga.spec, 0);
  return absl::ToDoubleSeconds(now - fpga.configured_since) <
         std::max(kLeastBatchSeconds, kBatchReconfigurations * setup.reconfigure);
}

}  // namespace

// Gives the jobs of one user in order of rank.
class BacklogPlanner::JobIterator {
 public:
  explicit JobIterator(const UserQueues& queues) : unreached_(queues.begin()), end_(queues.end()) {}

  // The rest of the returned job's queue is skipped, unless the caller passes it to Continue.
  std::optional<Cursor> Next(const Progress& progress) {
    while (unreached_ != end_ &&
           (entered_.empty() || unreached_->first < entered_.begin()->first)) {
      const Queue& queue = *unreached_++->second;
      const auto begun = progress.find(&queue);
      Enter(begun != progress.end() ? begun->second : Cursor{&queue});
    }
    if (entered_.empty()) return std::nullopt;
    return entered_.extract(entered_.begin()).mapped();
  }

  void Continue(const Cursor& cursor, size_t passed = 1) {
    Enter({cursor.queue, std::next(cursor.job, static_cast<ptrdiff_t>(passed)),
           cursor.remaining - passed});
  }

 private:
  void Enter(const Cursor& cursor) {
    if (cursor.remaining > 0) entered_.emplace(cursor.queue->RankOf(cursor.job), cursor);
  }

  UserQueues::const_iterator unreached_;
  UserQueues::const_iterator end_;
  absl::btree_map<Rank, Cursor> entered_;
};

BacklogPlanner::Planned BacklogPlanner::PlanJob(const Cursor& cursor, bool alone) {
  const JobToPlace job = backlog_.JobAt(*cursor.queue, cursor.job);
  const auto& [job_class, eligibility, work] = job;
  const size_t consecutive = alone ? cursor.remaining : 1;
  std::vector<Candidate> with_room;
  for (const Candidate& candidate : eligibility.preferred) {
    if (planner_.HasRoom(candidate)) with_room.push_back(candidate);
  }
  if (with_room.empty()) {
    planner_.ReserveAcrossDevices(job, consecutive);
    return {};
  }
  CostEstimate best = planner_.Choose(job, JobPlanner::Search::kQuick);
  if (planner_.CanAssign(best) &&
      std::ranges::any_of(eligibility.preferred, &Candidate::for_class)) {
    best = planner_.Choose(job);
  }
  if (planner_.CanAssign(best)) {
    plan_.placements.push_back({*cursor.job->second.key, planner_.MakeDecision(best, job)});
    planner_.Assign(best);
    return {1, best.hold()};
  }
  // A chained job reserves no device until its inputs exist.
  if (!work.producer_device.empty()) return {1, 0};

  // The job waits for a busy device. A slower one that is free may still suit a job further back,
  // and certainly may if that job's inputs are elsewhere.
  double free_finish = INFINITY;
  for (const CostEstimate& estimate : planner_.Estimates(with_room, job)) {
    if (estimate.device == best.device || !planner_.HasRoom(*estimate.device)) continue;
    plan_.provisional = true;
    free_finish = std::min(free_finish, work.inputs.empty() ? estimate.finish() : 0);
  }
  if (free_finish >= JobPlanner::FinishOfLast(best, cursor.remaining)) {
    planner_.Reserve(best, consecutive);
    return {0, best.hold()};
  }
  if (!best.for_class || !work.inputs.empty() || planner_.HasRoom(best)) {
    planner_.Reserve(best, 1);
    return {1, best.hold()};
  }
  // Reserve up to one job for each member at once, so that a larger class costs no more visits.
  const auto members = static_cast<double>(best.count());
  const double ahead = members * (free_finish - best.finish()) / best.hold();
  const size_t count =
      std::min<size_t>(std::clamp(std::ceil(ahead), 1.0, members), cursor.remaining);
  planner_.ReserveClass(best, count);
  return {count, best.hold() * static_cast<double>(count)};
}

BacklogPlanner::Plan BacklogPlanner::Place() && {
  for (const auto& [key, device_class] : pool_.device_classes()) {
    const PoolDevice& device = *device_class.members().begin()->second;
    if (device.description.kind() == v1::Device::FPGA) BatchForFpga(device);
  }
  std::vector<JobIterator> iterators;
  // Each user's virtual time after what has been planned, and position in `iterators`.
  absl::btree_set<std::pair<FairShare::VirtualTime, size_t>> turns;
  for (const Backlog::User& user : backlog_.Users()) {
    turns.emplace(user.virtual_time, iterators.size());
    iterators.emplace_back(*user.queues);
  }
  while (visits_ < kMaxVisits && !turns.empty() && planner_.AnyHasRoom()) {
    const auto [virtual_time, user] = turns.extract(turns.begin()).value();
    const std::optional<Cursor> cursor = iterators[user].Next(progress_);
    if (!cursor) continue;
    ++visits_;
    const Planned planned = PlanJob(*cursor, iterators.size() == 1);
    if (planned.jobs > 0) iterators[user].Continue(*cursor, planned.jobs);
    turns.emplace(FairShare::VirtualTime(virtual_time.first + planned.seconds, virtual_time.second),
                  user);
  }
  return std::move(plan_);
}

void BacklogPlanner::BatchForFpga(const PoolDevice& fpga) {
  const auto is_ready = [&](const Candidate& candidate) {
    return candidate.device == &fpga && candidate.variant->configuration() == fpga.configuration();
  };
  // A user's position among the users, and a rank among that user's queues.
  using Place = std::pair<size_t, Rank>;
  // The first job in line that would reconfigure the FPGA, and the queues of jobs that would not.
  std::optional<Place> first_other;
  absl::btree_map<Place, const Queue*> ready;
  size_t seen = 0;
  const std::vector<Backlog::User> users = backlog_.Users();
  for (size_t user = 0; user < users.size(); ++user) {
    for (const auto& [rank, queue] : *users[user].queues) {
      const bool outranked =
          first_other && first_other->first == user && rank.first != first_other->second.first;
      if (++seen > kMaxBatchedQueues || outranked) break;
      if (!queue->eligibility.Prefers(fpga) || progress_.contains(queue)) continue;
      const auto& preferred = queue->eligibility.preferred;
      if (const auto found = std::ranges::find_if(preferred, is_ready); found == preferred.end()) {
        first_other = first_other.value_or(Place(user, rank));
      } else if (BatchMayContinue(*found, pool_, now_)) {
        ready.emplace(Place(user, rank), queue);
      }
    }
  }
  while (first_other && !ready.empty() && planner_.HasRoom(fpga)) {
    const auto [place, queue] = *ready.begin();
    ready.erase(ready.begin());
    Cursor& cursor = progress_.try_emplace(queue, Cursor{queue}).first->second;
    const JobToPlace job = backlog_.JobAt(*queue, cursor.job);
    CostEstimate best = planner_.Choose(job);
    if (!is_ready(best)) continue;
    if (!planner_.CanAssign(best)) return planner_.Reserve(best, 1);
    if (place > *first_other) best.special_reason = kBatchedReason;
    plan_.placements.push_back({*cursor.job->second.key, planner_.MakeDecision(best, job)});
    planner_.Assign(best);
    if (--cursor.remaining == 0) continue;
    ready.emplace(Place(place.first, queue->RankOf(++cursor.job)), queue);
  }
}

std::vector<std::pair<std::string, const PoolDevice*>> BacklogPlanner::Upcoming() && {
  std::vector<std::pair<std::string, const PoolDevice*>> upcoming;
  if (!backlog_.any_has_inputs()) return upcoming;
  std::deque<JobIterator> turns;
  for (const Backlog::User& user : backlog_.Users()) turns.emplace_back(*user.queues);
  absl::flat_hash_set<const PoolDevice*> claimed;
  for (size_t left = std::min(2 * pool_.devices().size(), kMaxUpcoming); left > 0 && !turns.empty();
       turns.pop_front()) {
    const std::optional<Cursor> cursor = turns.front().Next({});
    if (!cursor) continue;
    --left;
    turns.emplace_back(std::move(turns.front())).Continue(*cursor);
    const JobToPlace job = backlog_.JobAt(*cursor->queue, cursor->job);
    if (!job.work.producer_device.empty()) continue;
    const CostEstimate best = planner_.Choose(job, JobPlanner::Search::kQuick);
    if (claimed.insert(best.device).second && !best.device->queue.empty() &&
        best.remote_bytes + job.job_class.sent_bytes > 0) {
      upcoming.emplace_back(*cursor->job->second.key, best.device);
    }
    planner_.Reserve(best, 1);
  }
  return upcoming;
}

double BacklogPlanner::PlanAhead(const UserQueues& queues, Rank rank, double most_seconds) {
  double seconds = 0;
  for (const auto& [first, queue] : queues) {
    if (first >= rank || visits_ >= kMaxVisits || seconds >= most_seconds) break;
    const auto end =
        first.first < rank.first ? queue->jobs.end() : queue->jobs.lower_bound(rank.second);
    auto job = queue->jobs.begin();
    double each = 0;
    for (size_t count = 0; job != end && count < kMaxExplained && seconds < most_seconds;
         ++job, ++count, ++visits_) {
      const CostEstimate estimate = planner_.Choose(backlog_.JobAt(*queue, job));
      planner_.Reserve(estimate, 1);
      seconds += each = estimate.hold();
    }
    if (job == end || seconds >= most_seconds) continue;
    const double rest = std::min<double>(std::distance(job, end), (most_seconds - seconds) / each);
    planner_.ReserveAcrossDevices(backlog_.JobAt(*queue, job), std::ceil(rest));
    seconds += rest * each;
  }
  return seconds;
}

v1::Decision BacklogPlanner::Explain(uint64_t order, const SchedulingClass& job_class,
                                     const Work& work) && {
  // The user's virtual time when this job's turn comes. Other users are served up to that time.
  double turn = shares_.VirtualTimeOf(job_class.user).first;
  if (const auto own = backlog_.by_user().find(job_class.user); own != backlog_.by_user().end()) {
    turn += PlanAhead(own->second, {-int64_t{job_class.priority}, order}, INFINITY);
  }
  for (const auto& [user, queues] : backlog_.by_user()) {
    if (user == job_class.user) continue;
    PlanAhead(queues, {INT64_MAX, 0}, turn - shares_.VirtualTimeOf(user).first);
  }
  return planner_.Decide({job_class, Eligibility::Of(job_class, pool_), work});
}

}  // namespace encke::broker
