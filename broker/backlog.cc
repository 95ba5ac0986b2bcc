#include "broker/backlog.h"

#include <algorithm>
#include <cmath>

namespace encke::broker {
namespace {

// One walk looks no further, so that its cost does not grow with the backlog.
constexpr size_t kMaxVisits = 4096;
// An explanation plans this many jobs of each queue ahead singly, and the rest in bulk.
constexpr size_t kMaxExplained = 256;
constexpr size_t kMaxUpcoming = 128;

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

  void Continue(const Cursor& cursor) {
    Enter({cursor.queue, std::next(cursor.job), cursor.remaining - 1});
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
  for (const auto& [user, line] : lines_) contenders.push_back({shares_.StandingOf(user), &line});
  std::ranges::sort(contenders, {}, [](const Contender& contender) {
    return std::pair(contender.standing, contender.line->begin()->first.second);
  });
  return contenders;
}

Backlog::Rank Backlog::RankOf(const Queue& queue, uint64_t order) {
  return {-int64_t{queue.demand.priority}, order};
}

void Backlog::List(const Queue& queue) {
  if (queue.jobs.empty() || queue.eligibility.favoured.empty()) return;
  lines_[queue.demand.user].emplace(RankOf(queue, queue.jobs.begin()->first), &queue);
}

void Backlog::Unlist(const Queue& queue) {
  const auto line = lines_.find(queue.demand.user);
  if (line == lines_.end() || queue.jobs.empty()) return;
  line->second.erase(RankOf(queue, queue.jobs.begin()->first));
  if (line->second.empty()) lines_.erase(line);
}

void Backlog::SetPatience(uint64_t order, Waiting& waiting, bool blocked, absl::Time now) {
  deadlines_.erase({waiting.gives_up, order});
  waiting.gives_up = blocked ? now + waiting.entry.patience : absl::InfiniteFuture();
  if (waiting.gives_up != absl::InfiniteFuture()) deadlines_.emplace(waiting.gives_up, order);
}

void Backlog::Add(uint64_t order, Demand demand, Entry entry, absl::Time now) {
  const auto [place, added] = queues_.try_emplace(demand.Key());
  Queue& queue = place->second;
  if (added) {
    queue.demand = std::move(demand);
    queue.eligibility = Eligibility::Of(queue.demand, pool_);
  }
  Unlist(queue);
  Waiting& waiting = queue.jobs[order];
  waiting.entry = std::move(entry);
  if (queue.demand.sent_bytes > 0 || !waiting.entry.work.inputs.empty()) with_inputs_.insert(order);
  SetPatience(order, waiting, queue.eligibility.favoured.empty(), now);
  queue_of_[order] = place;
  List(queue);
}

void Backlog::Remove(uint64_t order) {
  const auto found = queue_of_.find(order);
  if (found == queue_of_.end()) return;
  Queue& queue = found->second->second;
  Unlist(queue);
  deadlines_.erase({queue.jobs.at(order).gives_up, order});
  queue.jobs.erase(order);
  with_inputs_.erase(order);
  List(queue);
  if (queue.jobs.empty()) queues_.erase(found->second);
  queue_of_.erase(found);
}

void Backlog::Reassess(absl::Time now) {
  lines_.clear();
  for (auto& [key, queue] : queues_) {
    const bool was_blocked = queue.eligibility.favoured.empty();
    queue.eligibility = Eligibility::Of(queue.demand, pool_);
    List(queue);
    if (queue.eligibility.favoured.empty() == was_blocked) continue;
    for (auto& [order, waiting] : queue.jobs) SetPatience(order, waiting, !was_blocked, now);
  }
}

Backlog::Visited Backlog::Visit(const Cursor& cursor, bool alone, Planner& planner, Plan& plan) {
  const Demand& demand = cursor.queue->demand;
  const Eligibility& eligibility = cursor.queue->eligibility;
  const Entry& entry = cursor.job->second.entry;
  const auto has_room = [&](const Pairing& pairing) { return planner.HasRoom(*pairing.device); };
  const size_t unbroken = alone ? cursor.remaining : 1;
  if (std::ranges::none_of(eligibility.favoured, has_room)) {
    planner.Spread(demand, eligibility, entry.work, unbroken);
    return {};
  }
  const Quote best = planner.Choose(demand, eligibility, entry.work);
  if (planner.CanAssign(best)) {
    plan.placements.push_back({entry.job, planner.Record(best, demand, eligibility, entry.work)});
    planner.Assign(best);
    return {true, best.hold()};
  }

  // The job waits for a busy device. A slower one that is free may still suit a job further back,
  // and certainly may if that job's inputs are elsewhere.
  bool suits_a_later_job = false;
  for (const Pairing& pairing : eligibility.favoured) {
    if (pairing.device == best.device || !has_room(pairing)) continue;
    plan.provisional = true;
    suits_a_later_job |=
        !entry.work.inputs.empty() || planner.QuoteOn(pairing, demand, entry.work).finish() <
                                          Planner::FinishOfLast(best, cursor.remaining);
  }
  planner.Reserve(best, suits_a_later_job ? 1 : unbroken);
  return {suits_a_later_job, best.hold()};
}

Backlog::Plan Backlog::Place(absl::Time now) const {
  Plan plan;
  Planner planner(pool_, catalog_, now);
  const auto any_room = [&] {
    return std::ranges::any_of(pool_.devices(),
                               [&](const auto& device) { return planner.HasRoom(device.second); });
  };
  Progress progress;
  for (const auto& [id, device] : pool_.devices()) {
    if (device.advert.kind() == v1::Device::FPGA) Group(device, now, planner, progress, plan);
  }
  std::vector<Walk> walks;
  // Each user's standing with what has been planned, and position in `walks`.
  absl::btree_set<std::pair<Shares::Standing, size_t>> turns;
  for (const Contender& contender : Contenders()) {
    turns.emplace(contender.standing, walks.size());
    walks.emplace_back(*contender.line);
  }
  for (size_t visits = 0; visits < kMaxVisits && !turns.empty() && any_room();) {
    const auto [standing, user] = turns.extract(turns.begin()).value();
    const std::optional<Cursor> cursor = walks[user].Next(progress);
    if (!cursor) continue;
    ++visits;
    const Visited visited = Visit(*cursor, walks.size() == 1, planner, plan);
    if (visited.goes_on) walks[user].Continue(*cursor);
    turns.emplace(Shares::Standing(standing.first + visited.seconds, standing.second), user);
  }
  return plan;
}

std::vector<std::pair<std::string, const PoolDevice*>> Backlog::Upcoming(absl::Time now) const {
  std::vector<std::pair<std::string, const PoolDevice*>> upcoming;
  if (with_inputs_.empty()) return upcoming;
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
    const Entry& entry = cursor->job->second.entry;
    const Quote best = planner.Choose(queue.demand, queue.eligibility, entry.work);
    if (spoken_for.insert(best.device).second && !best.device->queue.empty() &&
        best.remote_bytes + queue.demand.sent_bytes > 0) {
      upcoming.emplace_back(entry.job, best.device);
    }
    planner.Reserve(best, 1);
  }
  return upcoming;
}

double Backlog::PlanAhead(const Line& line, Rank rank, double most_seconds, Planner& planner,
                          size_t& visits) {
  double seconds = 0;
  for (const auto& [first, queue] : line) {
    if (first >= rank || visits >= kMaxVisits || seconds >= most_seconds) break;
    const auto end =
        first.first < rank.first ? queue->jobs.end() : queue->jobs.lower_bound(rank.second);
    auto job = queue->jobs.begin();
    double each = 0;
    for (size_t count = 0; job != end && count < kMaxExplained && seconds < most_seconds;
         ++job, ++count, ++visits) {
      const Quote quote = planner.Choose(queue->demand, queue->eligibility, job->second.entry.work);
      planner.Reserve(quote, 1);
      seconds += each = quote.hold();
    }
    if (job == end || seconds >= most_seconds) continue;
    const double rest = std::min<double>(std::distance(job, end), (most_seconds - seconds) / each);
    planner.Spread(queue->demand, queue->eligibility, job->second.entry.work, std::ceil(rest));
    seconds += rest * each;
  }
  return seconds;
}

v1::Decision Backlog::Explain(uint64_t order, const Demand& demand, const Work& work,
                              absl::Time now) const {
  Planner planner(pool_, catalog_, now);
  size_t visits = 0;
  // Where its user will stand when its turn comes. The others are served until they stand there.
  double turn = shares_.StandingOf(demand.user).first;
  if (const auto own = lines_.find(demand.user); own != lines_.end()) {
    turn += PlanAhead(own->second, {-int64_t{demand.priority}, order}, INFINITY, planner, visits);
  }
  for (const auto& [user, line] : lines_) {
    if (user == demand.user) continue;
    PlanAhead(line, {INT64_MAX, 0}, turn - shares_.StandingOf(user).first, planner, visits);
  }
  return planner.Decide(demand, Eligibility::Of(demand, pool_), work);
}

bool Backlog::Wants(const PoolDevice& device) const {
  const auto favours = [&](const auto& entry) { return entry.second->eligibility.Favours(device); };
  return std::ranges::any_of(
      lines_, [&](const auto& line) { return std::ranges::any_of(line.second, favours); });
}

std::string Backlog::Blocked(uint64_t order) const {
  const auto found = queue_of_.find(order);
  if (found == queue_of_.end()) return "";
  const Eligibility& eligibility = found->second->second.eligibility;
  return eligibility.favoured.empty() ? eligibility.WhyNone() : "";
}

std::vector<std::string> Backlog::Overdue(absl::Time now) const {
  std::vector<std::string> jobs;
  for (const auto& [deadline, order] : deadlines_) {
    if (deadline > now) break;
    jobs.push_back(queue_of_.at(order)->second.jobs.at(order).entry.job);
  }
  return jobs;
}

absl::Time Backlog::NextOverdue() const {
  return deadlines_.empty() ? absl::InfiniteFuture() : deadlines_.begin()->first;
}

}  // namespace encke::broker
