// Tries a configuration of a tuned kernel beside the first, on copies of a job's inputs. Nothing
// that either run does can reach the job's own buffers or its result.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "storage/memory_store.h"
#include "worker/executors/executor_process.h"

namespace encke::worker {

class TrialRunner {
 public:
  struct Run {
    internal::Execute& message;
    std::span<const int> memory_files;
    absl::Duration timeout;
    // It needs an executor of its own, since a wild write could spoil the user's next job there.
    bool untrusted = false;
  };
  // `message` is the job's, and `regions` has those of its buffers that are attached, by position.
  TrialRunner(const v1::JobAssignment& job, const internal::Execute& message,
              std::map<int, std::shared_ptr<storage::Region>> regions, storage::MemoryStore& memory,
              std::function<Execution(const Run&)> execute)
      : job_(job),
        message_(message),
        regions_(std::move(regions)),
        memory_(memory),
        execute_(std::move(execute)) {}

  v1::Trial::Outcome Try();
  // The first configuration's first run, unless there was no memory for it.
  const std::optional<Execution>& reference() const { return reference_; }

 private:
  struct Copy;

  // Null if the memory is not free.
  std::unique_ptr<Copy> RunOnCopy(const v1::Configuration& configuration, absl::Duration timeout,
                                  bool untrusted) const;
  std::unique_ptr<Copy> RunFirst() const;
  // Runs it again only while the problem has no time yet.
  double TimeFirst(const Copy& first) const;
  void Compare(const Copy& first, v1::Trial::Outcome& outcome) const;
  // Runs the configuration that the job itself will, which may not have met such inputs yet.
  void CheckTuned(const Copy& first, v1::Trial::Outcome& outcome) const;
  // These two are empty if the run's outputs are the first's.
  std::string FaultOf(const Copy& run, const Copy& first, absl::Duration timeout) const;
  std::string DifferenceOf(const Copy& run, const Copy& first) const;
  // Whether the configuration to try is the job's own, so that CheckTuned is the whole trial.
  bool IsOnlyACheck() const;

  const v1::JobAssignment& job_;
  const internal::Execute& message_;
  const std::map<int, std::shared_ptr<storage::Region>> regions_;
  storage::MemoryStore& memory_;
  const std::function<Execution(const Run&)> execute_;
  std::optional<Execution> reference_;
};

}  // namespace encke::worker
