#include "broker/placement/backlog.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace encke::broker {
namespace {

// One walk looks no further, so that its cost does not grow with the backlog.
constexpr size_t kMaxVisits = 4096;
// An explanation plans this many jobs of each queue ahead singly, and the rest in bulk.
constexpr size_t kMaxExplained = 256;
constexpr size_t kMaxUpcoming = 128;

absl::Duration Patience(const v1::Request& request) {
  return request.has_device_timeout_seconds() ? absl::Seconds(request.device_timeout_seconds())
                                              : absl::InfiniteDuration();
}

}  // namespace

// Gives the jobs of one line in order of rank.
class Backlog::Walk {
 public:
  explicit Walk(const Line& line) : unreached_(line.begin()), end_(line.end()) {}

  // The rest of its queue is passed over, unless Continue follows.
  std::optional<Cursor> Next(const Progress& progress) {
    while (unreached_ != end_ &&
           (entered_.empty() || unreached_->first < entered_.begin()->first)) {
      const Queue& queue = *unreached_++->second;
      const auto begun = progress.find(&queue);
      Enter(begun != progress.end() ? begun->second
                                    : Cursor{&queue, queue.jobs.begin(), queue.jobs.size()});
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
    if (cursor.remaining > 0) entered_.emplace(RankOf(*cursor.queue, cursor.job->first), cursor);
  }

  Line::const_iterator unreached_;
  Line::const_iterator end_;
  absl::btree_map<Rank, Cursor> entered_;
};

std::vector<Backlog::Contender> Backlog::Contenders() const {
  std::vector<Contender> contenders;
  contenders.reserve(lines_.size());
  for (const auto& [user, line] : lines_)
    contenders.push_back({shares_.VirtualTimeOf(user), &line});
  std::ranges::sort(contenders, {}, [](const Contender& contender) {
    return std::pair(contender.virtual_time, contender.line->begin()->first.second);
  });
  return contenders;
}

Backlog::Rank Backlog::RankOf(const Queue& queue, uint64_t order) {
  return {-int64_t{queue.job_class.priority}, order};
}

void Backlog::List(const Queue& queue) {
  if (queue.jobs.empty() || queue.eligibility.preferred.empty() || IsPaused(queue.sender)) return;
  lines_[queue.job_class.user].emplace(RankOf(queue, queue.jobs.begin()->first), &queue);
}

void Backlog::Unlist(const Queue& queue) {
  const auto line = lines_.find(queue.job_class.user);
  if (line == lines_.end() || queue.jobs.empty()) return;
  line->second.erase(RankOf(queue, queue.jobs.begin()->first));
  if (line->second.empty()) lines_.erase(line);
}

const Work& Backlog::WorkAt(Jobs::const_iterator job) const {
  const Waiting& waiting = job->second;
  if (!waiting.work) waiting.work = std::make_unique<const Work>(work_of_(*waiting.job));
  return *waiting.work;
}

void Backlog::SetDeviceDeadline(uint64_t order, const Waiting& waiting, bool blocked,
                                absl::Time now) {
  if (const auto old = deadline_of_.extract(order)) deadlines_.erase({old.mapped(), order});
  if (!blocked || waiting.timeout == absl::InfiniteDuration()) return;
  deadlines_.emplace(deadline_of_[order] = now + waiting.timeout, order);
}

void Backlog::Add(uint64_t order, const std::string& key, SchedulingClass job_class,
                  const v1::Request& request, const std::string& sender, absl::Time now) {
  const auto [place, added] = queues_.try_emplace(absl::StrCat(sender, " ", job_class.Key()));
  Queue& queue = place->second;
  if (added) {
    queue.job_class = std::move(job_class);
    queue.sender = sender;
    queue.eligibility = Eligibility::Of(queue.job_class, pool_);
  }
  Unlist(queue);
  const Waiting& waiting = queue.jobs[order] = {
      .job = &key,
      .timeout = Patience(request),
      .has_inputs = queue.job_class.sent_bytes > 0 || !InputsOf(request).empty()};
  if (waiting.has_inputs) ++with_inputs_;
  SetDeviceDeadline(order, waiting, queue.eligibility.preferred.empty(), now);
  queue_of_[order] = place;
  List(queue);
}

void Backlog::Remove(uint64_t order) {
  const auto found = queue_of_.find(order);
  if (found == queue_of_.end()) return;
  Queue& queue = found->second->second;
  Unlist(queue);
  const Waiting waiting = std::move(queue.jobs.extract(order).mapped());
  SetDeviceDeadline(order, waiting, /*blocked=*/false, {});
  if (waiting.has_inputs) --with_inputs_;
  List(queue);
  if (queue.jobs.empty()) queues_.erase(found->second);
  queue_of_.erase(found);
}

std::ranges::subrange<Backlog::Queues::const_iterator> Backlog::QueuesOf(
    const std::string& sender) const {
  // In ASCII, ! comes right after the space.
  return {queues_.lower_bound(sender + " "), queues_.lower_bound(sender + "!")};
}

void Backlog::Pause(const std::string& sender) {
  if (pauses_[sender]++ > 0) return;
  for (const auto& [key, queue] : QueuesOf(sender)) Unlist(queue);
}

void Backlog::Resume(const std::string& sender) {
  if (--pauses_.at(sender) > 0) return;
  pauses_.erase(sender);
  for (const auto& [key, queue] : QueuesOf(sender)) List(queue);
}

void Backlog::Reassess(absl::Time now) {
  lines_.clear();
  for (auto& [key, queue] : queues_) {
    const bool was_blocked = queue.eligibility.preferred.empty();
    queue.eligibility = Eligibility::Of(queue.job_class, pool_);
    List(queue);
    if (queue.eligibility.preferred.empty() == was_blocked) continue;
    for (auto& [order, waiting] : queue.jobs) SetDeviceDeadline(order, waiting, !was_blocked, now);
  }
}

Backlog::Visited Backlog::Visit(const Cursor& cursor, bool alone, Planner& planner,
                                Plan& plan) const {
  const SchedulingClass& job_class = cursor.queue->job_class;
  const Eligibility& eligibility = cursor.queue->eligibility;
  const Work& work = WorkAt(cursor.job);
  const size_t unbroken = alone ? cursor.remaining : 1;
  std::vector<Candidate> with_room;
  for (const Candidate& candidate : eligibility.preferred) {
    if (planner.HasRoom(candidate)) with_room.push_back(candidate);
  }
  if (with_room.empty()) {
    planner.Spread(job_class, eligibility, work, unbroken);
    return {};
  }
  CostEstimate best = planner.Choose(job_class, eligibility, work, Planner::Look::kGlance);
  if (planner.CanAssign(best) &&
      std::ranges::any_of(eligibility.preferred, &Candidate::for_class)) {
    best = planner.Choose(job_class, eligibility, work);
  }
  if (planner.CanAssign(best)) {
    plan.placements.push_back(
        {*cursor.job->second.job, planner.Record(best, job_class, eligibility, work)});
    planner.Assign(best);
    return {1, best.hold()};
  }
  // It has no claim on a device until its inputs are there.
  if (!work.after.empty()) return {1, 0};

  // The job waits for a busy device. A slower one that is free may still suit a job further back,
  // and certainly may if that job's inputs are elsewhere.
  double free_finish = INFINITY;
  for (const CostEstimate& estimate : planner.Estimates(with_room, job_class, work)) {
    if (estimate.device == best.device || !planner.HasRoom(*estimate.device)) continue;
    plan.provisional = true;
    free_finish = std::min(free_finish, work.inputs.empty() ? estimate.finish() : 0);
  }
  if (free_finish >= Planner::FinishOfLast(best, cursor.remaining)) {
    planner.Reserve(best, unbroken);
    return {0, best.hold()};
  }
  if (!best.for_class || !work.inputs.empty() || planner.HasRoom(best)) {
    planner.Reserve(best, 1);
    return {1, best.hold()};
  }
  // A cohort takes up to a round of jobs at once, so that a larger one costs no more visits.
  const auto members = static_cast<double>(best.count());
  const double ahead = members * (free_finish - best.finish()) / best.hold();
  const size_t count =
      std::min<size_t>(std::clamp(std::ceil(ahead), 1.0, members), cursor.remaining);
  planner.ReserveClass(best, count);
  return {count, best.hold() * static_cast<double>(count)};
}

Backlog::Plan Backlog::Place(absl::Time now) const {
  Plan plan;
  Planner planner(pool_, catalog_, now);
  Progress progress;
  for (const auto& [key, device_class] : pool_.device_classes()) {
    const PoolDevice& device = *device_class.members().begin()->second;
    if (device.description.kind() == v1::Device::FPGA) Group(device, now, planner, progress, plan);
  }
  std::vector<Walk> walks;
  // Each user's standing with what has been planned, and position in `walks`.
  absl::btree_set<std::pair<FairShare::VirtualTime, size_t>> turns;
  for (const Contender& contender : Contenders()) {
    turns.emplace(contender.virtual_time, walks.size());
    walks.emplace_back(*contender.line);
  }
  for (size_t visits = 0; visits < kMaxVisits && !turns.empty() && planner.AnyHasRoom();) {
    const auto [virtual_time, user] = turns.extract(turns.begin()).value();
    const std::optional<Cursor> cursor = walks[user].Next(progress);
    if (!cursor) continue;
    ++visits;
    const Visited visited = Visit(*cursor, walks.size() == 1, planner, plan);
    if (visited.passed > 0) walks[user].Continue(*cursor, visited.passed);
    turns.emplace(FairShare::VirtualTime(virtual_time.first + visited.seconds, virtual_time.second),
                  user);
  }
  return plan;
}

std::vector<std::pair<std::string, const PoolDevice*>> Backlog::Upcoming(absl::Time now) const {
  std::vector<std::pair<std::string, const PoolDevice*>> upcoming;
  if (with_inputs_ == 0) return upcoming;
  std::deque<Walk> turns;
  for (const Contender& contender : Contenders()) turns.emplace_back(*contender.line);
  Planner planner(pool_, catalog_, now);
  absl::flat_hash_set<const PoolDevice*> spoken_for;
  for (size_t left = std::min(2 * pool_.devices().size(), kMaxUpcoming); left > 0 && !turns.empty();
       turns.pop_front()) {
    const std::optional<Cursor> cursor = turns.front().Next({});
    if (!cursor) continue;
    --left;
    turns.emplace_back(std::move(turns.front())).Continue(*cursor);
    const Queue& queue = *cursor->queue;
    const Work& work = WorkAt(cursor->job);
    if (!work.after.empty()) continue;
    const CostEstimate best =
        planner.Choose(queue.job_class, queue.eligibility, work, Planner::Look::kGlance);
    if (spoken_for.insert(best.device).second && !best.device->queue.empty() &&
        best.remote_bytes + queue.job_class.sent_bytes > 0) {
      upcoming.emplace_back(*cursor->job->second.job, best.device);
    }
    planner.Reserve(best, 1);
  }
  return upcoming;
}

double Backlog::PlanAhead(const Line& line, Rank rank, double most_seconds, Planner& planner,
                          size_t& visits) const {
  double seconds = 0;
  for (const auto& [first, queue] : line) {
    if (first >= rank || visits >= kMaxVisits || seconds >= most_seconds) break;
    const auto end =
        first.first < rank.first ? queue->jobs.end() : queue->jobs.lower_bound(rank.second);
    auto job = queue->jobs.begin();
    double each = 0;
    for (size_t count = 0; job != end && count < kMaxExplained && seconds < most_seconds;
         ++job, ++count, ++visits) {
      const CostEstimate estimate =
          planner.Choose(queue->job_class, queue->eligibility, WorkAt(job));
      planner.Reserve(estimate, 1);
      seconds += each = estimate.hold();
    }
    if (job == end || seconds >= most_seconds) continue;
    const double rest = std::min<double>(std::distance(job, end), (most_seconds - seconds) / each);
    planner.Spread(queue->job_class, queue->eligibility, WorkAt(job), std::ceil(rest));
    seconds += rest * each;
  }
  return seconds;
}

v1::Decision Backlog::Explain(uint64_t order, const SchedulingClass& job_class, const Work& work,
                              absl::Time now) const {
  Planner planner(pool_, catalog_, now);
  size_t visits = 0;
  // Where its user will stand when its turn comes. The others are served until they stand there.
  double turn = shares_.VirtualTimeOf(job_class.user).first;
  if (const auto own = lines_.find(job_class.user); own != lines_.end()) {
    turn +=
        PlanAhead(own->second, {-int64_t{job_class.priority}, order}, INFINITY, planner, visits);
  }
  for (const auto& [user, line] : lines_) {
    if (user == job_class.user) continue;
    PlanAhead(line, {INT64_MAX, 0}, turn - shares_.VirtualTimeOf(user).first, planner, visits);
  }
  return planner.Decide(job_class, Eligibility::Of(job_class, pool_), work);
}

bool Backlog::Wants(const PoolDevice& device) const {
  const auto favours = [&](const auto& entry) { return entry.second->eligibility.Prefers(device); };
  return std::ranges::any_of(
      lines_, [&](const auto& line) { return std::ranges::any_of(line.second, favours); });
}

std::string Backlog::Blocked(uint64_t order) const {
  const auto found = queue_of_.find(order);
  if (found == queue_of_.end()) return "";
  const Eligibility& eligibility = found->second->second.eligibility;
  return eligibility.preferred.empty() ? eligibility.WhyNone() : "";
}

std::vector<std::string> Backlog::Overdue(absl::Time now) const {
  std::vector<std::string> jobs;
  for (const auto& [deadline, order] : deadlines_) {
    if (deadline > now) break;
    jobs.push_back(*queue_of_.at(order)->second.jobs.at(order).job);
  }
  return jobs;
}

absl::Time Backlog::NextOverdue() const {
  return deadlines_.empty() ? absl::InfiniteFuture() : deadlines_.begin()->first;
}

}  // namespace encke::broker
