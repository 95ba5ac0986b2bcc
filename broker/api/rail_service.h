// The method of encke.v1.Broker that has workers test the rails between them.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "broker/scheduler/core.h"
#include "encke/v1/rails.pb.h"
#include "rpc/server.h"

namespace encke::broker {

// One check runs at a time, and it lasts only as long as its call.
class RailService {
 public:
  explicit RailService(Core& core);

  void AddMethods(rpc::Methods& methods);
  // Collects reports and assigns tasks, which may unsettle the core. Returns when it must next run.
  absl::Time Turn(absl::Time now);

 private:
  // The worker `from` fetches from the worker `to`, or surveys its own host if `to` is empty.
  struct Task {
    std::string from;
    std::string to;
    // Set when the task is assigned.
    absl::Time deadline;
  };
  struct Check {
    std::shared_ptr<rpc::Stream> stream;
    double timeout_seconds;
    size_t workers;
    std::map<std::string, v1::RailSurvey> surveys;
    std::list<Task> waiting;
    // By the key of the assignment.
    std::map<std::string, Task> running;
    // A worker is in one task at a time, so that no measurement includes another's traffic.
    std::set<std::string> busy;
  };

  absl::Status Begin(const std::shared_ptr<rpc::Stream>& stream, const v1::RailCheck& asked);
  void CollectReports(absl::Time now);
  void AssignWaiting(absl::Time now);
  void Assign(Task task, absl::Time now);
  // Empty if the task's workers are present and their surveys have not failed.
  std::string WhyUnavailable(const Task& task) const;
  void SendFindings(const Task& task, v1::RailFindings findings, const std::string& failure);

  Core& core_;
  std::optional<Check> check_;
  uint64_t last_task_number_ = 0;
  // The keys of tasks that may have tuples. Turn removes the tuples of those no longer running.
  std::set<std::string> stored_keys_;
  absl::Time next_run_ = absl::InfiniteFuture();
};

}  // namespace encke::broker
