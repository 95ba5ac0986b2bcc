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

// Used on the loop's thread. A check lives only as long as its call.
class RailService {
 public:
  explicit RailService(Core& core);

  void AddMethods(rpc::Methods& methods);
  // Takes reports and hands out errands, which may leave the core unsettled. Returns when it next
  // wants to run.
  absl::Time Turn(absl::Time now);

 private:
  // A survey has no `to`.
  struct Task {
    std::string from;
    std::string to;
    // Once it is assigned.
    absl::Time deadline;
  };
  struct Check {
    std::shared_ptr<rpc::Stream> stream;
    double timeout_seconds;
    size_t workers;
    std::map<std::string, v1::RailSurvey> surveys;
    std::list<Task> waiting;
    // By key.
    std::map<std::string, Task> running;
    // A worker is in one errand at a time, so that no figure includes another's traffic.
    std::set<std::string> busy;
  };

  absl::Status Begin(const std::shared_ptr<rpc::Stream>& stream, const v1::RailCheck& asked);
  void CollectReports(absl::Time now);
  void AssignWaiting(absl::Time now);
  void Assign(Task task, absl::Time now);
  // Empty if both workers are there to do it.
  std::string WhyUnavailable(const Task& task) const;
  void SendFindings(const Task& task, v1::RailFindings findings, const std::string& failure);

  Core& core_;
  std::optional<Check> check_;
  uint64_t last_task_number_ = 0;
  // The keys of errands whose tuples may be left: a check or a broker has ended under them.
  std::set<std::string> stored_keys_;
  absl::Time next_run_ = absl::InfiniteFuture();
};

}  // namespace encke::broker
