#include "broker/backlog.h"

#include <algorithm>

namespace encke::broker {
namespace {

// One walk looks no further, so that its cost does not grow with the backlog.
constexpr size_t kMaxVisits = 4096;
// An explanation plans this many jobs of each queue ahead singly, and the rest in bulk.
constexpr size_t kMaxExplained = 256;
constexpr size_t kMaxUpcoming = 128;

}  // namespace

Backlog::Rank Backlog::RankOf(const Queue& queue, uint64_t order) {
  return {-int64_t{queue.demand.priority}, order};
}

void Backlog::List(const Queue& queue) {
  if (queue.jobs.empty() || queue.eligibility.favoured.empty()) return;
  runnable_.emplace(RankOf(queue, queue.jobs.begin()->first), &queue);
}

void Backlog::Unlist(const Queue& queue) {
  if (!queue.jobs.empty()) runnable_.erase(RankOf(queue, queue.jobs.begin()->first));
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
  runnable_.clear();
  for (auto& [key, queue] : queues_) {
    const bool was_blocked = queue.eligibility.favoured.empty();
    queue.eligibility = Eligibility::Of(queue.demand, pool_);
    List(queue);
    if (queue.eligibility.favoured.empty() == was_blocked) continue;
    for (auto& [order, waiting] : queue.jobs) SetPatience(order, waiting, !was_blocked, now);
  }
}

bool Backlog::Visit(const Cursor& cursor, Planner& planner, Plan& plan) {
  const Demand& demand = cursor.queue->demand;
  const Eligibility& eligibility = cursor.queue->eligibility;
  const Entry& entry = cursor.job->second.entry;
  const auto has_room = [&](const Pairing& pairing) { return planner.HasRoom(*pairing.device); };
  if (std::ranges::none_of(eligibility.favoured, has_room)) {
    planner.Spread(demand, eligibility, entry.work, cursor.remaining);
    return false;
  }
  const Quote best = planner.Choose(demand, eligibility, entry.work);
  if (planner.CanAssign(best)) {
    plan.placements.push_back({entry.job, planner.Record(best, demand, eligibility, entry.work)});
    planner.Assign(best);
    return true;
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
  planner.Reserve(best, suits_a_later_job ? 1 : cursor.remaining);
  return suits_a_later_job;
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
  // Merges the queues not yet reached with those already entered, in order of rank.
  auto unreached = runnable_.begin();
  absl::btree_map<Rank, Cursor> entered;
  for (size_t visits = 0; visits < kMaxVisits; ++visits) {
    while (unreached != runnable_.end() &&
           (entered.empty() || unreached->first < entered.begin()->first)) {
      const Queue& queue = *unreached++->second;
      const auto begun = progress.find(&queue);
      const Cursor next = begun != progress.end()
                              ? begun->second
                              : Cursor{&queue, queue.jobs.begin(), queue.jobs.size()};
      if (next.remaining > 0) entered.emplace(RankOf(queue, next.job->first), next);
    }
    if (entered.empty() || !any_room()) break;
    Cursor cursor = entered.begin()->second;
    entered.erase(entered.begin());
    if (Visit(cursor, planner, plan) && --cursor.remaining > 0) {
      ++cursor.job;
      entered.emplace(RankOf(*cursor.queue, cursor.job->first), cursor);
    }
  }
  return plan;
}

std::vector<std::pair<std::string, const PoolDevice*>> Backlog::Upcoming(absl::Time now) const {
  std::vector<std::pair<std::string, const PoolDevice*>> upcoming;
  if (with_inputs_.empty()) return upcoming;
  const size_t count = std::min(2 * pool_.devices().size(), kMaxUpcoming);
  absl::btree_map<Rank, std::pair<const Queue*, const Entry*>> first;
  for (const auto& [rank, queue] : runnable_) {
    if (first.size() == count && rank > first.rbegin()->first) break;
    auto job = queue->jobs.begin();
    for (size_t i = 0; i < count && job != queue->jobs.end(); ++i, ++job) {
      first[RankOf(*queue, job->first)] = {queue, &job->second.entry};
      if (first.size() > count) first.erase(std::prev(first.end()));
    }
  }
  Planner planner(pool_, catalog_, now);
  absl::flat_hash_set<const PoolDevice*> spoken_for;
  for (const auto& [rank, job] : first) {
    const auto& [queue, entry] = job;
    const Quote best = planner.Choose(queue->demand, queue->eligibility, entry->work);
    if (spoken_for.insert(best.device).second && !best.device->queue.empty() &&
        best.remote_bytes + queue->demand.sent_bytes > 0) {
      upcoming.emplace_back(entry->job, best.device);
    }
    planner.Reserve(best, 1);
  }
  return upcoming;
}

v1::Decision Backlog::Explain(uint64_t order, const Demand& demand, const Work& work,
                              absl::Time now) const {
  Planner planner(pool_, catalog_, now);
  const Rank rank = {-int64_t{demand.priority}, order};
  size_t visits = 0;
  for (const auto& [first, queue] : runnable_) {
    if (first >= rank || visits >= kMaxVisits) break;
    const auto end = first.first < rank.first ? queue->jobs.end() : queue->jobs.lower_bound(order);
    auto job = queue->jobs.begin();
    for (size_t count = 0; job != end && count < kMaxExplained; ++job, ++count, ++visits) {
      planner.Reserve(planner.Choose(queue->demand, queue->eligibility, job->second.entry.work), 1);
    }
    if (job == end) continue;
    planner.Spread(queue->demand, queue->eligibility, job->second.entry.work,
                   std::distance(job, end));
  }
  return planner.Decide(demand, Eligibility::Of(demand, pool_), work);
}

bool Backlog::Wants(const PoolDevice& device) const {
  return std::ranges::any_of(
      runnable_, [&](const auto& entry) { return entry.second->eligibility.Favours(device); });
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
