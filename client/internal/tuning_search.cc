#include "client/internal/tuning_search.h"

#include <map>
#include <thread>

#include "base/clock.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "client/internal/prepared_request.h"
#include "proto/runtimes.h"
#include "proto/tuning.h"

namespace encke::client {
namespace {

constexpr uint64_t kMaxTuneRuns = 500;
// With more at once, each choice would know too few of the runs before it.
constexpr size_t kMaxDevicesOfKind = 8;
constexpr absl::Duration kTunePoll = absl::Milliseconds(50);

}  // namespace

Request TuningSearch::RequestFor(const std::string& device) const {
  Request request = request_;
  return request.Require("device=" + device);
}

absl::StatusOr<std::vector<TuneResult>> TuningSearch::FindKinds() {
  ENCKE_ASSIGN(const std::vector<v1::Device> devices, client_.ListDevices());
  std::vector<TuneResult> kinds;
  std::map<std::string, size_t> by_hardware;
  for (const v1::Device& device : devices) {
    const std::string hardware = schema::Hardware(device);
    const auto known = by_hardware.find(hardware);
    if (known != by_hardware.end() && kinds[known->second].devices.size() == kMaxDevicesOfKind)
      continue;
    // The wait for a device keeps a launch that is too large for this one from being an error.
    ENCKE_ASSIGN(const v1::Explanation plan,
                 client_.DryRun(RequestFor(device.id()).DeviceTimeout(absl::ZeroDuration())));
    if (plan.decisions(0).verdict() == v1::Decision::NO_DEVICE) continue;
    const size_t index = by_hardware.try_emplace(hardware, kinds.size()).first->second;
    if (index == kinds.size()) kinds.emplace_back().model.set_hardware(hardware);
    kinds[index].devices.push_back(device.id());
  }
  if (!kinds.empty()) return kinds;
  ENCKE_ASSIGN(const v1::Explanation plan, client_.DryRun(request_));
  return absl::FailedPreconditionError("no device can run the first configuration: " +
                                       plan.decisions(0).reason());
}

absl::Status TuningSearch::SearchOn(const std::string& device) {
  const Request request = RequestFor(device);
  ENCKE_ASSIGN(PreparedRequest prepared, PreparedRequest::ForSubmit(request, buffer_prefix_));
  prepared.AddSources(prepared.mutable_submission());
  const auto locked = [this](const auto& change) {
    const std::lock_guard lock(mutex_);
    return change();
  };
  const auto begin_run = [this] {
    if (cancelled_ || begun_ >= options_.runs) return false;
    ++begun_;
    return true;
  };
  while (locked(begin_run)) {
    ENCKE_ASSIGN(const auto trial,
                 broker_.Invoke<v1::PreparedTrial>({"PrepareTrial"}, prepared.submission()));
    locked([&] {
      latest_ = trial;
      if (trial.state() != v1::PreparedTrial::READY) --begun_;
    });
    if (trial.state() == v1::PreparedTrial::EXHAUSTED) break;
    if (trial.state() != v1::PreparedTrial::READY) continue;
    ENCKE_ASSIGN(const Job job, client_.Submit(request));
    absl::StatusOr<Result> result = job.Wait(After(kTunePoll));
    for (; absl::IsDeadlineExceeded(result.status()); result = job.Wait(After(kTunePoll))) {
      if (locked([&] { return cancelled_; })) return absl::OkStatus();
    }
    ENCKE_TRY(result.status());
    if (!result->succeeded()) {
      const v1::Failure& failure = result->job.failure();
      return absl::AbortedError(
          absl::StrCat(failure.message(), failure.log().empty() ? "" : "\n", failure.log()));
    }
    locked([&] { ++done_; });
  }
  return absl::OkStatus();
}

void TuningSearch::SearchKind(TuneResult& kind, uint64_t done_before, uint64_t total_runs) {
  std::vector<std::jthread> threads;
  std::unique_lock lock(mutex_);
  begun_ = done_ = 0;
  latest_.Clear();
  size_t searching = kind.devices.size();
  threads.reserve(searching);
  for (const std::string& device : kind.devices) {
    threads.push_back(StartThreadWithoutSignals([&] {
      const absl::Status status = SearchOn(device);
      const std::lock_guard ended(mutex_);
      kind.status.Update(status);
      --searching;
      changed_.notify_one();
    }));
  }
  while (!changed_.wait_for(lock, absl::ToChronoMilliseconds(kTunePoll),
                            [&] { return searching == 0; })) {
    const uint64_t done = done_before + done_;
    lock.unlock();
    const bool go_on = !options_.on_progress || options_.on_progress(done, total_runs);
    lock.lock();
    cancelled_ |= !go_on;
  }
}

absl::Status TuningSearch::FetchModel(TuneResult& kind) {
  if (latest_.model().empty()) return absl::OkStatus();
  v1::ListTuningModelsRequest request;
  request.set_key(latest_.model());
  ENCKE_ASSIGN(const auto list, broker_.Invoke<v1::TuningModelList>({"ListTuningModels"}, request));
  if (list.models().empty()) return absl::OkStatus();
  kind.model = list.models(0);
  kind.model.clear_problems();
  if (const auto* problem = schema::ProblemIn(list.models(0), latest_.problem())) {
    *kind.model.add_problems() = *problem;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<TuneResult>> TuningSearch::Run() {
  v1::Submission& submission = request_.submission_;
  if (!submission.has_tuning()) return Invalid("nothing is tuned; give --tune NAME=VALUE,VALUE");
  if (options_.runs == 0 || options_.runs > kMaxTuneRuns)
    return Invalid("a search has 1 to ", kMaxTuneRuns, " runs");
  submission.set_trial_only(true);
  submission.clear_id();
  submission.clear_detached();
  submission.clear_batch();
  submission.clear_tags();
  submission.clear_keep();
  request_.outputs_.clear();
  request_.OnlyNamedOutputs();
  ENCKE_ASSIGN(std::vector<TuneResult> kinds, FindKinds());
  // One kind after another, so that each starts from what the others have learned.
  for (size_t i = 0; i < kinds.size(); ++i) {
    SearchKind(kinds[i], i * options_.runs, kinds.size() * options_.runs);
    if (cancelled_)
      return absl::CancelledError("the search was interrupted; what it has learned stays");
    ENCKE_TRY(FetchModel(kinds[i]));
  }
  return kinds;
}

}  // namespace encke::client
