// Sends the broker the records of direct or fused jobs, in batches and off their critical path.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "client/internal/broker_connection.h"

namespace encke::client {

// Callers hold `mutex`. `answered` is notified whenever the broker has answered a batch.
class JobRecorder {
 public:
  JobRecorder(BrokerConnection& broker, std::mutex& mutex, std::condition_variable& answered)
      : broker_(broker), mutex_(mutex), answered_(answered) {}

  void Add(const std::shared_ptr<const v1::Job>& common, const v1::Job& job);
  // When Flush should be called.
  absl::Time due() const { return due_; }
  void Flush();

  bool idle() const { return unanswered_ == 0; }
  // No further job should go direct while the broker is this far behind, or has lately refused.
  bool is_behind() const;
  bool was_refused() const;

 private:
  void Send(v1::DirectJobs batch);

  BrokerConnection& broker_;
  std::mutex& mutex_;
  std::condition_variable& answered_;
  std::map<std::shared_ptr<const v1::Job>, v1::DirectJobs> unsent_;
  absl::Time due_ = absl::InfiniteFuture();
  size_t unanswered_ = 0;
  absl::Time last_refusal_ = absl::InfinitePast();
};

}  // namespace encke::client
