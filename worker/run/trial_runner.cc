#include "worker/run/trial_runner.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "proto/failure.h"
#include "proto/tuning.h"
#include "tuning/outputs.h"

namespace encke::worker {
namespace {

// A time is the least of a few runs, since noise only ever adds.
constexpr int kMaxTimedRuns = 5;
constexpr double kEnoughTimedSeconds = 0.5;
// A configuration is stopped after twice the first one's time, but never sooner than this.
constexpr absl::Duration kLeastTrialTimeout = absl::Seconds(2);
constexpr char kNoMemoryForTrial[] = "the worker had no free memory for a copy of the outputs";

// Each further run must be nearer the best time for another to be worth making.
bool IsWorthRepeating(int runs, double seconds, double best_seconds) {
  if (runs == kMaxTimedRuns || runs * seconds > kEnoughTimedSeconds) return false;
  return best_seconds == 0 || seconds < (runs == 1 ? 3 : 1.3) * best_seconds;
}

std::string FirstErrorIn(const v1::Failure& failure) {
  for (const absl::string_view line : absl::StrSplit(failure.log(), '\n')) {
    if (absl::StrContains(line, "error")) return std::string(line);
  }
  return failure.message();
}

}  // namespace

struct TrialRunner::Copy {
  // The executor keeps its mappings, and must not reach whatever gets this memory next.
  ~Copy() {
    for (const auto& region : regions) region->ReplaceFile();
  }

  // A clock may be too coarse for a short kernel.
  double seconds() const { return std::max(execution.done.run_seconds(), 1e-9); }

  Execution execution;
  std::vector<std::shared_ptr<storage::Region>> regions;
  // By position: each buffer that the kernel may write.
  std::map<int, std::span<const char>> outputs;
};

std::unique_ptr<TrialRunner::Copy> TrialRunner::RunOnCopy(const v1::Configuration& configuration,
                                                          absl::Duration timeout,
                                                          bool untrusted) const {
  internal::Execute message = message_;
  message.clear_residences();
  message.set_kernels(0, configuration.kernel());
  message.set_transient(untrusted);
  v1::Call& call = *message.mutable_call();
  schema::ApplyConfiguration(configuration, call);
  auto copy = std::make_unique<Copy>();
  std::vector<int> files;
  std::vector<int> inline_outputs;
  for (int position = 0; position < call.bindings_size(); ++position) {
    v1::Binding& binding = *call.mutable_bindings(position);
    binding.set_returned(binding.has_buffer() && binding.written());
    const auto attached = regions_.find(position);
    if (attached == regions_.end()) {
      if (binding.returned()) inline_outputs.push_back(position);
      continue;
    }
    std::shared_ptr<storage::Region> region = attached->second;
    if (binding.written()) {
      auto fresh = memory_.Allocate(job_.request().user(), {{region->bytes().size(), false}});
      if (!fresh.ok()) return nullptr;
      CopyBytesTo(region->bytes(), fresh->front()->bytes().data());
      region = copy->regions.emplace_back(fresh->front());
      copy->outputs[position] = region->bytes();
    }
    files.push_back(region->fd());
  }
  copy->execution = execute_({message, files, timeout, untrusted});
  internal::Done& done = copy->execution.done;
  for (size_t i = 0; i < inline_outputs.size() && !done.has_failure(); ++i) {
    const uint64_t size_bytes = call.bindings(inline_outputs[i]).buffer().size_bytes();
    if (std::cmp_less(i, done.buffers_size()) &&
        done.buffers(static_cast<int>(i)).size() == size_bytes) {
      copy->outputs[inline_outputs[i]] = done.buffers(static_cast<int>(i));
    } else {
      *done.mutable_failure() = schema::MakeFailure(v1::Failure::CRASH, "an output is missing");
    }
  }
  return copy;
}

std::string TrialRunner::FaultOf(const Copy& run, const Copy& first, absl::Duration timeout) const {
  if (const internal::Done& done = run.execution.done; done.has_failure()) {
    if (done.failure().kind() == v1::Failure::BUILD)
      return "it does not build: " + FirstErrorIn(done.failure());
    if (done.failure().kind() != v1::Failure::TIMEOUT) return done.failure().message();
    return "it was stopped after " + FormatSeconds(absl::ToDoubleSeconds(timeout));
  }
  return DifferenceOf(run, first);
}

std::string TrialRunner::DifferenceOf(const Copy& run, const Copy& first) const {
  const v1::TuningSpace& space = job_.request().tuning().space();
  for (const auto& [position, expected] : first.outputs) {
    const auto difference =
        tuning::Difference(expected, run.outputs.at(position), job_.trial().float_bytes(position),
                           space.has_tolerance() ? std::optional(space.tolerance()) : std::nullopt);
    if (!difference) continue;
    return absl::StrCat("its `", message_.call().bindings(position).name(),
                        "` is not the first configuration's: ", *difference);
  }
  return "";
}

std::unique_ptr<TrialRunner::Copy> TrialRunner::RunFirst() const {
  return RunOnCopy(job_.request().tuning().first(), absl::Seconds(job_.request().timeout_seconds()),
                   /*untrusted=*/false);
}

double TrialRunner::TimeFirst(const Copy& first) const {
  double least = first.seconds();
  for (int runs = 1; job_.trial().best_seconds() == 0 && IsWorthRepeating(runs, least, 0); ++runs) {
    const std::unique_ptr<Copy> again = RunFirst();
    if (!again || again->execution.done.has_failure()) break;
    least = std::min(least, again->seconds());
  }
  return least;
}

void TrialRunner::Compare(const Copy& first, v1::Trial::Outcome& outcome) const {
  const auto is_zeros = [](const auto& output) {
    return std::ranges::all_of(output.second, [](char byte) { return byte == 0; });
  };
  if (std::ranges::all_of(first.outputs, is_zeros)) {
    return outcome.set_inconclusive(
        "the outputs are all zeros, which a wrong configuration could match; give real inputs");
  }
  outcome.set_first_seconds(TimeFirst(first));
  const absl::Duration timeout =
      std::min(std::max(kLeastTrialTimeout, absl::Seconds(2 * first.seconds())),
               absl::Seconds(job_.request().timeout_seconds()));
  double least = INFINITY;
  for (int runs = 0; runs == 0 || IsWorthRepeating(runs, least, job_.trial().best_seconds());
       ++runs) {
    const std::unique_ptr<Copy> run =
        RunOnCopy(job_.trial().configuration(), timeout, /*untrusted=*/true);
    if (!run) return outcome.set_inconclusive(kNoMemoryForTrial);
    const v1::Failure& failure = run->execution.done.failure();
    if (failure.kind() == v1::Failure::TRANSFER || schema::IsForLackOfDisk(failure)) {
      return outcome.set_inconclusive(failure.message());
    }
    if (const std::string fault = FaultOf(*run, first, timeout); !fault.empty()) {
      return outcome.set_dropped(fault);
    }
    least = std::min(least, run->seconds());
  }
  outcome.set_seconds(least);
}

bool TrialRunner::IsOnlyACheck() const {
  return job_.implementation().has_tuned() &&
         job_.trial().configuration().index() ==
             job_.implementation().tuned().configuration().index();
}

void TrialRunner::CheckTuned(const Copy& first, v1::Trial::Outcome& outcome) const {
  const std::unique_ptr<Copy> run =
      RunOnCopy(job_.implementation().tuned().configuration(),
                absl::Seconds(job_.request().timeout_seconds()), /*untrusted=*/false);
  // If it fails here, it fails the job too, and is dropped for that.
  const bool ran = run && !run->execution.done.has_failure();
  if (ran) outcome.set_tuned_difference(DifferenceOf(*run, first));
  if (!IsOnlyACheck()) return;
  if (!ran) {
    return outcome.set_inconclusive(run ? run->execution.done.failure().message()
                                        : kNoMemoryForTrial);
  }
  outcome.set_first_seconds(first.seconds());
  outcome.set_dropped(outcome.tuned_difference());
  if (outcome.dropped().empty()) outcome.set_seconds(run->seconds());
}

v1::Trial::Outcome TrialRunner::Try() {
  const absl::Time start = Now();
  v1::Trial::Outcome outcome;
  const std::unique_ptr<Copy> first = RunFirst();
  if (first) reference_ = first->execution;
  if (!first || first->execution.done.has_failure()) {
    outcome.set_inconclusive(first ? "the first configuration failed" : kNoMemoryForTrial);
  } else {
    if (job_.implementation().has_tuned()) CheckTuned(*first, outcome);
    if (!IsOnlyACheck()) Compare(*first, outcome);
  }
  outcome.set_spent_seconds(SecondsSince(start));
  return outcome;
}

}  // namespace encke::worker
