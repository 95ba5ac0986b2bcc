// Where the broker has lately placed each kind of short job. A client follows those decisions.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "encke/v1/commands.pb.h"

namespace encke::client {

// Equal for jobs that the same devices can run, and that should take about as long.
uint64_t KindOf(const v1::Command::Launch& launch, const v1::Submission& submission);
// The start of the record of a job that succeeded where the broker had placed this one.
v1::Job RecordPlacedAs(const v1::Job& job);

// A device, and the API through which it is used.
using Route = std::pair<std::string, v1::Api>;

struct JobKind {
  struct Placement {
    Route route;
    // The job that the broker placed there, and its run time.
    v1::Job job;
    double seconds = 0;
    // How many of this kind the broker has placed elsewhere since.
    int misses = 0;
    // What the records of the jobs that follow it have in common, for one reservation.
    std::shared_ptr<const v1::Job> common;
  };

  // Every so often a job goes through the broker again, so that it can explore and change its mind.
  bool IsDueForBroker(absl::Time now);

  std::vector<Placement> placements;
  // Output cannot be told apart within a batch, so a kernel that prints always uses the broker.
  bool prints = false;
  absl::Time last_brokered = absl::InfinitePast();
  uint64_t direct_since = 0;
};

class JobKinds {
 public:
  // Null if the broker has yet to run one.
  JobKind* Find(uint64_t kind);
  // Learns from the broker's answer to a job. Returns its route, if its like may follow it there.
  const Route* Learn(uint64_t kind, const v1::Job& job, v1::Api api, absl::Time now);

 private:
  absl::flat_hash_map<uint64_t, JobKind> kinds_;
};

}  // namespace encke::client
