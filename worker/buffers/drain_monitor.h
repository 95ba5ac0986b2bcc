// Decides when a draining worker may leave: once its jobs have ended, and the broker has confirmed
// that none of its buffers is the only safe copy. Without that word, it stays.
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
  // Begins at once. The caller tells the broker first, and again whenever the worker rejoins.
  DrainMonitor(rpc::Loop& loop, const Options& options, const TaskContext& context,
               std::function<void()> leave);

  // Whether the broker has confirmed it.
  bool buffers_are_safe() const { return confirmed_; }
  // As of its last answer, since a restore may have changed them. Empty if there was none.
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
  // Answers to an earlier round are out of date.
  uint64_t round_ = 0;
  uint64_t published_ = 0;
  bool asking_ = false;
  bool confirmed_ = false;
  absl::Time last_busy_ = Now();
  // When it last had a job, or no output to give.
  absl::Time last_working_ = Now();
  absl::Time last_joined_ = Now();
  std::vector<std::string> pool_ids_;
  std::string last_logged_;
  rpc::Timer timer_;
};

}  // namespace encke::worker
