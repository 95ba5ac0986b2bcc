// What the broker keeps in memory of each unfinished job.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "broker/jobs/job_record.h"
#include "broker/jobs/job_state.h"

namespace encke::broker {

// Where one open attempt is.
struct AttemptPlace {
  // Set while the attempt is in this device's queue.
  std::string device;
  // The worker's lease ended while it held the assignment, or the device has gone.
  bool lost = false;
  // The attempt is short, so the jobs that read its outputs may queue right behind it.
  bool brief = false;
  // Set, with no device, while the attempt waits for this client's late inputs.
  std::string late_sender;
};

struct TrackedJob {
  AttemptPlace& place(AttemptKind kind) {
    places.resize(kAttemptKinds.size());
    return places[static_cast<size_t>(kind)];
  }
  bool has_device() const {
    return !std::ranges::all_of(places, &std::string::empty, &AttemptPlace::device);
  }

  // The last request seen, which is still needed for the result after a lease has removed it. Null
  // while the job waits among many others: it is then read from the space when it is needed.
  std::shared_ptr<const ParsedRequest> request;
  // The id of its first `request` tuple, which is its place in the backlog.
  uint64_t order = 0;
  JobState state = JobState::kNew;
  // By AttemptKind. Empty until the job first has an attempt.
  std::vector<AttemptPlace> places;
};

// Keys and jobs keep their addresses until they are erased.
using JobMap = absl::node_hash_map<std::string, TrackedJob>;

class JobTable {
 public:
  explicit JobTable(const tuplespace::Space& space) : space_(space) {}

  JobMap& jobs() { return jobs_; }
  const JobMap& jobs() const { return jobs_; }
  // Null if there is no such job.
  const TrackedJob* Find(const std::string& key) const {
    const auto found = jobs_.find(key);
    return found == jobs_.end() ? nullptr : &found->second;
  }

  std::shared_ptr<const ParsedRequest> RequestOf(const std::string& key) const {
    const TrackedJob& job = jobs_.at(key);
    return job.request ? job.request : ParsedRequest::Of(space_.Find(schema::kRequest, key));
  }
  JobRecord RecordOf(const std::string& key) const { return {space_, RequestOf(key)}; }

  // Frees the parsed request if there are many jobs. The limit is lower for one with large inline
  // arguments, since the space can then keep those on disk alone.
  void TrimRequest(TrackedJob& job) const {
    constexpr size_t kParsedJobs = 4096;
    constexpr size_t kParsedLargeJobs = 256;
    constexpr size_t kLargeRequestBytes = 8 * kKiB;
    const bool large = job.request->outline.staged() &&
                       job.request->tuple->body().value().size() > kLargeRequestBytes;
    if (jobs_.size() > (large ? kParsedLargeJobs : kParsedJobs)) job.request = nullptr;
  }

 private:
  const tuplespace::Space& space_;
  JobMap jobs_;
};

}  // namespace encke::broker
