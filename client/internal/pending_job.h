// What a Job and the Engine share. Private to this folder.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/internal/prepared_request.h"
#include "client/job.h"
#include "transport/transfer_client.h"

namespace encke::client {

class Engine;

// Work that blocks, done on a mover thread with no lock held. It returns what follows from it,
// which runs under the engine's mutex unless the step has been overtaken by then.
using Step = std::function<std::function<void()>(transport::TransferClient&)>;

struct PendingJob {
  enum class Phase {
    // Its inputs are on their way to the broker's store.
    kStaging,
    // It takes a buffer from a job that the broker has yet to hear of.
    kDeferred,
    // Its request is with the broker, or will be once there is one.
    kSent,
    // The job has ended, and its outputs are on their way.
    kFetching,
  };

  PendingJob(PreparedRequest planned, std::shared_ptr<std::mutex> mutex, Engine& owner)
      : id(planned.id()),
        has_caller_id(planned.has_caller_id),
        engine_mutex(std::move(mutex)),
        engine(&owner),
        plan(std::move(planned)) {}

  const std::string id;
  const bool has_caller_id;
  // The caller has asked for one of its buffers, so it goes on without its Job.
  std::atomic<bool> has_dependents = false;

  const std::shared_ptr<std::mutex> engine_mutex;
  // The engine's mutex guards these. `engine` is null once there is an outcome.
  Engine* engine;
  PreparedRequest plan;
  uint64_t tag = 0;
  uint64_t message_bytes = 0;
  Phase phase = Phase::kSent;
  bool ever_sent = false;
  // The broker may have the job from an earlier submission than the latest.
  bool sent_before = false;
  bool with_source = false;
  bool cancelling = false;
  // Its Job is gone, and with it the caller's memory.
  bool abandoned = false;
  int store_retries = 0;
  // Begins again its transfer to or from the broker's store, if it is at one.
  std::function<void(const std::shared_ptr<PendingJob>&)> at_store;
  std::string supplied_node;
  // At most one step runs at a time. `courier` is that step's.
  Step next_step;
  transport::TransferClient* transfers = nullptr;
  uint64_t steps_ended = 0;
  std::condition_variable step_ended;
  // The outcome, whatever else happens, while the broker is told that the outputs were fetched.
  std::optional<Result> delivered;
  // The outcome, held back until the running step has let go of the caller's memory.
  std::optional<absl::StatusOr<Result>> ending;

  // Apart from the engine's, so that a waiter wakes to a free mutex.
  std::mutex outcome_mutex;
  std::condition_variable outcome_set;
  std::optional<absl::StatusOr<Result>> outcome;
};

}  // namespace encke::client
