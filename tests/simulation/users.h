// Clients that submit jobs and use tuples through any broker, and check what they are told.
#pragma once

#include <set>

#include "encke/v1/broker.pb.h"
#include "rpc/connection.h"
#include "tests/simulation/auditor.h"

namespace encke::simulation {

v1::KernelSource SimulatedKernel();

class Users {
 public:
  Users(Auditor& auditor, std::vector<rpc::Address> brokers, size_t workers)
      : auditor_(auditor), brokers_(std::move(brokers)), workers_(workers) {}

  // Starts a random tuple operation, a cancellation, a job or a burst of jobs.
  void RandomAction();
  bool done() const { return unfinished_jobs_ == 0 && calls_.empty(); }
  // Call this once done() is true.
  void CheckTuples() const;

  size_t acknowledged() const { return acknowledged_.size(); }
  size_t taken() const { return taken_.size(); }

 private:
  // Makes one call to a random broker, with no retry.
  template <typename Reply>
  void Call(const std::string& method, const google::protobuf::Message& request,
            const std::function<void(const absl::StatusOr<Reply>&)>& callback);
  void Later(Action action);

  void Submit(const v1::Submission& submission);
  void Await(const std::string& id);
  void Cancel(const std::string& id);
  void Out();
  void In();
  void Rd();

  Auditor& auditor_;
  const std::vector<rpc::Address> brokers_;
  const size_t workers_;
  rpc::Loop loop_;
  std::map<uint64_t, std::unique_ptr<rpc::Connection>> calls_;
  uint64_t last_number_ = 0;

  size_t unfinished_jobs_ = 0;
  std::set<std::string> acknowledged_;
  // Tuples by key.
  std::set<std::string> written_;
  std::set<std::string> taken_;
  // The key of each `in` that is under way, or whose outcome is unknown.
  std::multiset<std::string> perhaps_taken_;
};

}  // namespace encke::simulation
