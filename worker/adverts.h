// The worker's `device` and `model` tuples, kept in step with what it knows. Thread-safe.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "encke/v1/job.pb.h"
#include "worker/session.h"

namespace encke::worker {

class Adverts {
 public:
  explicit Adverts(Session& session) : session_(session) {}

  // Writes everything under `lease`, and from then on each change.
  void Announce(uint64_t lease);
  // Writes nothing until the next Announce.
  void Pause();

  void SetDevice(const v1::Device& device);
  void Withdraw(const std::string& id);
  // An empty reason ends the quarantine.
  void SetQuarantine(const std::string& id, const std::string& reason);
  void SetDraining();

  // Adds a run to the kernel's model, which is written again if it has much to add.
  void RecordRun(const std::string& kernel, const std::string& device, const v1::Workload& workload,
                 const v1::Times& times);

 private:
  struct Offer {
    v1::Device device;
    std::string quarantine;
    bool withdrawn = false;
  };
  struct History {
    v1::Model model;
    // What the broker has, and since when.
    v1::Model written;
    absl::Time written_at = absl::InfinitePast();
  };
  // Least recently run first.
  using Histories = std::list<History>;

  void WriteDevice(const Offer& offer);
  void WriteModel(History& history);
  void Forget(Histories::iterator history);

  Session& session_;
  std::mutex mutex_;
  // 0 while paused.
  uint64_t lease_ = 0;
  bool draining_ = false;
  std::map<std::string, Offer> offers_;
  Histories histories_;
  absl::flat_hash_map<std::string, Histories::iterator> history_by_key_;
};

}  // namespace encke::worker
