#include "client/internal/chains/chain_fuser.h"

#include <algorithm>
#include <cmath>

#include "client/internal/waiting.h"

namespace encke::client {
namespace {

// So many of a chain's jobs at the broker keep its device busy.
constexpr size_t kSentLinks = 8;
constexpr size_t kLeastFusedLinks = 4;
// Other users wait for a whole sequence, so it is short. It is longer only to make up for copying
// large arrays in and out: a second for each 100 MB keeps that near a twentieth of the time.
constexpr double kFusedSeconds = 0.1;
constexpr double kMaxFusedSeconds = 1;
constexpr double kFusedSecondsPerByte = 1e-8;
// Held jobs are out of the broker's sight, so they are sent if their chain does not move.
constexpr absl::Duration kChainStallTimeout = absl::Seconds(10);
constexpr absl::Duration kFusionWait = absl::Seconds(2);
constexpr absl::Duration kFusedRecordsWait = absl::Seconds(2);

bool Succeeded(const absl::StatusOr<Result>& outcome) {
  return outcome.ok() && outcome->succeeded();
}

}  // namespace

bool ChainFuser::TryHold(const PendingJobPtr& job) {
  const PreparedRequest& request = job->request;
  const bool keeps = !request.kept.empty();
  if ((!keeps && request.pooled_inputs.empty()) || keeps != request.needs_holder ||
      request.submission().staged() || !request.large_inputs.empty() || Now() < not_before_) {
    return false;
  }
  ChainPtr chain;
  for (const Buffer& input : request.pooled_inputs) {
    const auto found = by_last_product_.find(&input.state());
    if (found != by_last_product_.end()) chain = found->second;
  }
  if (!keeps && (!chain || !chain->holds_jobs())) return false;
  if (!chain) chain = std::make_shared<Chain>();
  Join(chain, job);
  if (keeps) SetLastJob(chain, job.get());
  ChainLink link{.job = job, .submitted = Now()};
  if (!chain->holds_jobs() && chain->sent.size() < kSentLinks) {
    chain->sent.push_back(std::move(link));
    return false;
  }
  Hold(chain, std::move(link));
  return true;
}

void ChainFuser::Join(const ChainPtr& chain, const PendingJobPtr& job) {
  job->chain = chain;
  job->on_end = [this](PendingJob& ended) {
    if (ended.chain) OnEnd(std::exchange(ended.chain, nullptr), ended);
  };
}

void ChainFuser::SetLastJob(const ChainPtr& chain, const PendingJob* job) {
  if (const PendingJob* before = std::exchange(chain->last_job, job)) {
    for (const auto& [name, buffer] : before->request.kept) by_last_product_.erase(&buffer.state());
  }
  if (job == nullptr) return;
  for (const auto& [name, buffer] : job->request.kept) by_last_product_[&buffer.state()] = chain;
}

void ChainFuser::Hold(const ChainPtr& chain, ChainLink link) {
  link.job->SetPhase(PendingJob::Phase::kHeld);
  for (const Buffer& input : link.job->request.pooled_inputs) ++chain->readers[&input.state()];
  chain->held.push_back(std::move(link));
  if (!holding_.insert(chain).second) return;
  chain->last_progress = Now();
  if (!std::exchange(chain->is_watched, true)) WatchForStall(chain);
}

ChainLink ChainFuser::TakeHeld(Chain& chain) {
  ChainLink link = std::move(chain.held.front());
  chain.held.pop_front();
  for (const Buffer& input : link.job->request.pooled_inputs) {
    if (--chain.readers[&input.state()] == 0) chain.readers.erase(&input.state());
  }
  return link;
}

void ChainFuser::WatchForStall(const ChainPtr& chain) {
  broker_.RunAfter(kChainStallTimeout / 10, [this, chain] {
    const std::lock_guard lock(*table_.mutex());
    if (!chain->fusion && Now() > chain->last_progress + kChainStallTimeout) Release(chain);
    chain->is_watched = chain->holds_jobs();
    if (chain->is_watched) WatchForStall(chain);
  });
}

// The caller may be iterating over the table, so nothing is sent or ended from here.
void ChainFuser::OnEnd(const ChainPtr& chain, PendingJob& job) {
  if (!job.ending) return;
  if (chain->last_job == &job) SetLastJob(chain, nullptr);
  chain->last_progress = Now();
  const auto sent = std::ranges::find(chain->sent, &job, [](auto& link) { return link.job.get(); });
  if (sent != chain->sent.end()) {
    if (chain->holds_jobs()) Learn(*chain, *sent, *job.ending);
    chain->sent.erase(sent);
  } else if (chain->fusion && chain->fusion->job.get() == &job) {
    chain->fusion->outcome = job.ending;
  } else {
    // A held job ends only with its client, or when that has lost the broker.
    chain->gives_up = true;
  }
  if (!chain->holds_jobs() || std::exchange(chain->advance_scheduled, true)) return;
  broker_.RunAfter({}, [this, chain] {
    const std::lock_guard lock(*table_.mutex());
    chain->advance_scheduled = false;
    Advance(chain);
  });
}

void ChainFuser::Learn(Chain& chain, ChainLink& link, const absl::StatusOr<Result>& outcome) {
  if (!Succeeded(outcome) || outcome->job.times().run() > kFusedSeconds) {
    chain.gives_up = true;
    return;
  }
  const v1::Job& answer = outcome->job;
  link.LearnLayouts(answer);
  if (!link.Bind() || std::isinf(seconds_.Find(link.kind).value_or(0))) return;
  seconds_.Note(link.kind, answer.printed().empty() ? answer.times().run() : INFINITY);
}

void ChainFuser::Advance(const ChainPtr& chain) {
  if (chain->fusion) {
    if (!chain->fusion->outcome) return;
    if (!Conclude(*chain->fusion)) return Release(chain);
    chain->fusion.reset();
  }
  if (chain->gives_up) return Release(chain);
  // Each one's layouts follow from those of the one before.
  for (ChainLink& link : chain->sent) link.Bind();
  while (!chain->held.empty() && !TryFuse(chain)) {
    const bool keeps = !chain->held.front().job->request.kept.empty();
    if (keeps && chain->sent.size() >= kSentLinks) break;
    ChainLink link = TakeHeld(*chain);
    if (!keeps) {
      SendAlone(link.job);
      continue;
    }
    link.job->request.RenameInputs();
    path_.send(link.job);
    chain->sent.push_back(std::move(link));
  }
  if (!chain->holds_jobs()) holding_.erase(chain);
  table_.changed().notify_all();
}

bool ChainFuser::TryFuse(const ChainPtr& chain) {
  FusedSequence sequence(chain->readers);
  size_t count = 0;
  double total_seconds = 0;
  for (ChainLink& link : chain->held) {
    const std::optional<double> seconds = link.Bind() ? seconds_.Find(link.kind) : std::nullopt;
    total_seconds += seconds.value_or(INFINITY);
    const double limit = std::clamp(static_cast<double>(sequence.bytes()) * kFusedSecondsPerByte,
                                    kFusedSeconds, kMaxFusedSeconds);
    if (total_seconds > limit || !sequence.TryAdd(link)) break;
    ++count;
  }
  if (count < kLeastFusedLinks || recorder_.is_behind() || recorder_.was_refused()) return false;
  Chain::Fusion& fusion = chain->fusion.emplace();
  fusion.job = table_.AddOwn(std::move(sequence).Finish(fusion.products));
  while (fusion.links.size() < count) fusion.links.push_back(TakeHeld(*chain));
  Join(chain, fusion.job);
  path_.send(fusion.job);
  return true;
}

bool ChainFuser::Conclude(Chain::Fusion& fusion) {
  const auto has_ended = [](const ChainLink& link) { return link.job->ending.has_value(); };
  if (!fusion.outcome || std::ranges::any_of(fusion.links, has_ended)) return false;
  absl::StatusOr<Result> outcome = *fusion.outcome;
  if (Succeeded(outcome) && outcome->job.printed().empty()) {
    backoff_.Reset();
    for (const auto& [original, kept] : fusion.products) original->Alias(kept.id(), kept);
    Record(fusion, outcome->job);
  } else if (outcome.ok() && outcome->job.state() == v1::Job::CANCELLED) {
    outcome = absl::CancelledError(
        absl::StrCat("it was fused into job ", fusion.job->id,
                     ", which was cancelled: ", outcome->job.failure().message()));
  } else {
    not_before_ = After(backoff_.Next());
    return false;
  }
  // Nobody has a handle to these jobs, so their outcome matters only to their dependents.
  for (const ChainLink& link : fusion.links) {
    const ChainPtr chain = std::exchange(link.job->chain, nullptr);
    if (chain->last_job == link.job.get()) SetLastJob(chain, nullptr);
    table_.End(link.job, outcome);
  }
  return true;
}

// The device timed the sequence as a whole, so its time is divided as the jobs' own were.
void ChainFuser::Record(const Chain::Fusion& fusion, const v1::Job& answer) {
  constexpr double kLeastSeconds = 1e-6;
  std::map<uint64_t, double> by_kind;
  double predicted = 0;
  for (const ChainLink& link : fusion.links) {
    const double known = std::min(seconds_.Find(link.kind).value_or(0), kMaxFusedSeconds);
    predicted += by_kind[link.kind] = std::max(known, kLeastSeconds);
  }
  for (auto& [kind, seconds] : by_kind) {
    seconds_.Note(kind, seconds *= answer.times().run() / predicted);
  }
  std::map<std::string, std::shared_ptr<const v1::Job>> by_kernel;
  absl::Time finished = Now() - absl::Seconds(answer.times().run());
  for (const ChainLink& link : fusion.links) {
    const v1::PreparedKernel& kernel = link.job->request.kernels[0].prepared();
    std::shared_ptr<const v1::Job>& common = by_kernel[kernel.hash()];
    if (!common) {
      v1::Job first = RecordPlacedAs(answer);
      first.set_kernel(kernel.hash());
      first.set_kernel_name(kernel.signature().name());
      common = std::make_shared<const v1::Job>(std::move(first));
    }
    v1::Job job;
    job.set_id(link.job->id);
    job.mutable_times()->set_run(by_kind[link.kind]);
    finished += absl::Seconds(job.times().run());
    job.set_submitted_unix_us(absl::ToUnixMicros(std::min(link.submitted, finished)));
    job.set_finished_unix_us(absl::ToUnixMicros(finished));
    recorder_.Add(common, job);
  }
  recorder_.Flush();
}

void ChainFuser::SendAlone(const PendingJobPtr& job) {
  job->chain = nullptr;
  if (job->ending) return;
  job->request.RenameInputs();
  path_.send(job);
}

void ChainFuser::Release(const ChainPtr& chain) {
  SetLastJob(chain, nullptr);
  if (std::optional<Chain::Fusion> fusion = std::exchange(chain->fusion, std::nullopt)) {
    fusion->job->chain = nullptr;
    path_.cancel(fusion->job);
    for (const ChainLink& link : fusion->links) SendAlone(link.job);
  }
  for (const ChainLink& link : std::exchange(chain->held, {})) SendAlone(link.job);
  chain->readers.clear();
  holding_.erase(chain);
  table_.changed().notify_all();
}

void ChainFuser::Settle(Lock& lock) {
  const std::set<ChainPtr> chains = holding_;
  for (const ChainPtr& chain : chains) chain->gives_up = true;
  // Cancelling a sequence would waste its work, and restart its executor.
  AwaitUntil(table_.changed(), lock, After(kFusionWait), [&] {
    return std::ranges::none_of(chains, [](auto& chain) { return chain->fusion.has_value(); });
  });
  for (const ChainPtr& chain : chains) Release(chain);
  AwaitUntil(table_.changed(), lock, After(kFusedRecordsWait), [this] { return recorder_.idle(); });
}

void ChainFuser::Close(Lock& lock) {
  for (const ChainPtr& chain : std::set(holding_)) Release(chain);
  AwaitUntil(table_.changed(), lock, After(kFusedRecordsWait), [this] { return recorder_.idle(); });
}

}  // namespace encke::client
