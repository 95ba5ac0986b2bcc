// Reads each record that enters etcd's log, and checks the invariants against the durable state.
#pragma once

#include <map>
#include <set>

#include "encke/v1/job.pb.h"
#include "tests/simulation/fake_etcd.h"
#include "tuplespace/etcd/layout.h"
#include "tuplespace/space.h"

namespace encke::simulation {

class Auditor {
 public:
  void Observe(const FakeEtcd::Entries& entries);

  // The space as of the last commit.
  const tuplespace::Space& space() const { return space_; }
  uint64_t term() const { return position_.term(); }
  // The one result that the job has ever had. Null if it has had none.
  const v1::Job* ResultOf(const std::string& id) const;
  bool Knows(const std::string& id) const;
  // The job must have a request or a result from now on.
  void NoteAcknowledged(const std::string& id);

 private:
  void Apply(const std::string& record);
  void CheckDecision(const v1::Tuple& tuple);
  void CheckResult(const v1::Tuple& tuple);
  void CheckAssignments() const;

  const etcd::Layout layout_{etcd::Options().pool};
  internal::LogPosition position_;
  tuplespace::Space space_;
  std::map<std::string, v1::Job> results_;
  // By key: the decisions of attempts that have ended.
  std::map<std::string, std::string> closed_;
  std::set<std::string> unfinished_;
};

// What a simulated kernel prints, which tells its attempt from any other.
std::string Signature(const std::string& job, const std::string& device,
                      const v1::Attempt& attempt);
// The simulated users require only `worker=NAME`.
bool MeetsRequirements(const v1::Request& request, const std::string& device);

}  // namespace encke::simulation
