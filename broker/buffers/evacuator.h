// Saves the buffers of which a draining worker has the only safe copy: to a worker that stays, or
// else to the broker's store. While any is left, the worker has a `worker-evacuation` tuple.
//
// Each change to a copy costs one look at that buffer, so a drain takes time linear in its buffers.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "broker/buffers/catalog.h"

namespace encke::broker {

class Evacuator {
 public:
  Evacuator(const tuplespace::Space& space, const BufferCatalog& catalog)
      : space_(space), catalog_(catalog) {}

  // The catalog must have observed the change first.
  void Observe(const tuplespace::Change& change);
  std::vector<v1::Transaction> Step(absl::Time now);
  absl::Time NextStep() const;

 private:
  // A name is that of a buffer's bytes.
  using Names = std::set<std::string>;
  struct Draining {
    Names unsaved;
    // Why the broker's store first failed to take a buffer. Published as Evacuation.obstacle.
    std::string error;
  };

  void ObserveMove(const tuplespace::Change& change);
  void ReviewWorker(const std::string& worker);
  void ReviewName(const std::string& name);
  bool IsSafe(const v1::Buffer& buffer) const;
  void Save(const std::string& name, absl::Time now, std::vector<v1::Transaction>& out) const;
  void Publish(const std::string& worker, std::vector<v1::Transaction>& out) const;

  const tuplespace::Space& space_;
  const BufferCatalog& catalog_;
  std::map<std::string, Draining> draining_;
  // What has changed since the last step.
  std::set<std::string> changed_workers_;
  Names changed_names_;
  Names failed_names_;
  // Unsaved, and ready for a move.
  Names due_;
  // The moves under way, by key, and the names that they save.
  std::map<std::string, std::string> moves_;
  Names moving_;
  // How often saving each name has failed. Every second failure is followed by a delay.
  std::map<std::string, int> failures_;
  std::set<std::pair<absl::Time, std::string>> retries_;
  Names awaiting_retry_;
};

}  // namespace encke::broker
