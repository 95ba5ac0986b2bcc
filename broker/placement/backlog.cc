#include "broker/placement/backlog.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "broker/requests.h"

namespace encke::broker {

std::vector<Backlog::User> Backlog::Users() const {
  std::vector<User> users;
  users.reserve(by_user_.size());
  for (const auto& [name, queues] : by_user_)
    users.push_back({shares_.VirtualTimeOf(name), &queues});
  std::ranges::sort(users, {}, [](const User& user) {
    return std::pair(user.virtual_time, user.queues->begin()->first.second);
  });
  return users;
}

void Backlog::List(const Queue& queue) {
  if (queue.jobs.empty() || queue.eligibility.preferred.empty() || IsPaused(queue.sender)) return;
  by_user_[queue.job_class.user].emplace(queue.RankOf(queue.jobs.begin()), &queue);
}

void Backlog::Unlist(const Queue& queue) {
  const auto queues = by_user_.find(queue.job_class.user);
  if (queues == by_user_.end() || queue.jobs.empty()) return;
  queues->second.erase(queue.RankOf(queue.jobs.begin()));
  if (queues->second.empty()) by_user_.erase(queues);
}

JobToPlace Backlog::JobAt(const Queue& queue, Jobs::const_iterator job) const {
  const Waiting& waiting = job->second;
  if (!waiting.work) waiting.work = std::make_unique<const Work>(work_of_(*waiting.key));
  return {queue.job_class, queue.eligibility, *waiting.work};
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
      .key = &key,
      .timeout = request.has_device_timeout_seconds()
                     ? absl::Seconds(request.device_timeout_seconds())
                     : absl::InfiniteDuration(),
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

void Backlog::UpdateEligibility(absl::Time now) {
  by_user_.clear();
  for (auto& [key, queue] : queues_) {
    const bool was_blocked = queue.eligibility.preferred.empty();
    queue.eligibility = Eligibility::Of(queue.job_class, pool_);
    List(queue);
    if (queue.eligibility.preferred.empty() == was_blocked) continue;
    for (auto& [order, waiting] : queue.jobs) SetDeviceDeadline(order, waiting, !was_blocked, now);
  }
}

bool Backlog::HasJobFor(const PoolDevice& device) const {
  const auto prefers = [&](const auto& entry) { return entry.second->eligibility.Prefers(device); };
  return std::ranges::any_of(
      by_user_, [&](const auto& queues) { return std::ranges::any_of(queues.second, prefers); });
}

std::string Backlog::WhyBlocked(uint64_t order) const {
  const auto found = queue_of_.find(order);
  if (found == queue_of_.end()) return "";
  const Eligibility& eligibility = found->second->second.eligibility;
  return eligibility.preferred.empty() ? eligibility.WhyNone() : "";
}

std::vector<std::string> Backlog::Overdue(absl::Time now) const {
  std::vector<std::string> jobs;
  for (const auto& [deadline, order] : deadlines_) {
    if (deadline > now) break;
    jobs.push_back(*queue_of_.at(order)->second.jobs.at(order).key);
  }
  return jobs;
}

absl::Time Backlog::NextOverdue() const {
  return deadlines_.empty() ? absl::InfiniteFuture() : deadlines_.begin()->first;
}

}  // namespace encke::broker
