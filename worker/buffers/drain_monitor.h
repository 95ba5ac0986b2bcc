// Decides when a draining worker may leave: once its jobs have ended, and the broker has confirmed
// that the worker has no buffer's only safe copy. Without that confirmation, the worker stays.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "worker/buffers/task_context.h"
#include "worker/options.h"

namespace encke::worker {

// Used on the loop's thread.
class DrainMonitor {
 public:
  // Starts at once. The caller announces the drain to the broker first, and again on each rejoin.
  DrainMonitor(rpc::Loop& loop, const Options& options, const TaskContext& context,
               std::function<void()> leave);

  bool buffers_are_safe() const { return confirmed_; }
  // From the broker's last answer, if any, since a restore may have changed the pool's ids.
  const std::vector<std::string>& pool_ids() const { return pool_ids_; }

 private:
  void Check();
  void AskBroker();
  void OnAnswer(const v1::TransactionReply& answer);
  // Calls `then` with the broker's reply, unless the round has ended by that time.
  void Transact(v1::Transaction request, std::function<void(const v1::TransactionReply&)> then);
  void WaitWithoutBroker();
  void LogOnce(const std::string& line);

  const Options& options_;
  const TaskContext& context_;
  const std::function<void()> leave_;
  // A new round begins on any activity or disconnection, which makes pending answers out of date.
  uint64_t round_ = 0;
  uint64_t published_ = 0;
  bool asking_ = false;
  bool confirmed_ = false;
  absl::Time last_busy_ = Now();
  // When the worker last had a running job, or no outputs waiting for a client.
  absl::Time last_working_ = Now();
  absl::Time last_joined_ = Now();
  std::vector<std::string> pool_ids_;
  std::string last_logged_;
  rpc::Timer timer_;
};

}  // namespace encke::worker
