// Keeps etcd's database from filling with history, and brings it back into use when it has filled.
// Both affect all of etcd, so neither is done to one that other applications use.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "encke/v1/cluster.pb.h"
#include "rpc/background.h"
#include "tuplespace/etcd/client.h"
#include "tuplespace/etcd/foreign_keys.h"

namespace encke::etcd {

inline constexpr char kFull[] = "full";
inline bool IsFull(const v1::ClusterState::EtcdMember& member) { return member.fault() == kFull; }

// Used on the loop's thread.
class Housekeeper {
 public:
  Housekeeper(rpc::Loop& loop, const Options& options);
  ~Housekeeper();

  // For the leader to call all the time, and any member while nobody leads, since no lease can be
  // had from a full etcd. Returns when it next wants to run.
  absl::Time Tidy(absl::Time now);

  // The one that was given, unless etcd has been seen to fill up at less.
  uint64_t quota_bytes() const { return quota_bytes_; }
  // What a space may hold: the rest is for the log's waste, history, and work that is ending.
  uint64_t capacity_bytes() const { return quota_bytes_ / 4; }

  struct Report {
    std::vector<v1::ClusterState::EtcdMember> members;
    // As ClusterState.etcd_warning.
    std::string warning;
  };
  // Asks each member how it is.
  void Survey(std::function<void(const Report&)> callback);

 private:
  // Gives the database's size if it has just filled up.
  std::optional<uint64_t> Sweep();
  // The revision up to which etcd may be compacted. Unset if it must be left alone, or if that is
  // not known yet.
  std::optional<int64_t> CompactableRevision(bool full);
  absl::Status Compact(int64_t revision, bool physical);
  absl::Status Reopen(int64_t revision);

  uint64_t quota_bytes_;
  absl::Time next_tidy_ = absl::InfinitePast();
  std::vector<std::function<void(const Report&)>> surveys_;

  // These are the sweeping thread's.
  Client client_;
  ForeignKeyScanner scanner_{client_};
  std::string logged_warning_;
  absl::Time next_reminder_ = absl::InfinitePast();
  int64_t compacted_ = 0;
  absl::Time seen_well_ = absl::InfinitePast();
  absl::Time next_reopening_ = absl::InfinitePast();
  rpc::Background sweeper_;

  Client survey_client_;
  ForeignKeyScanner survey_scanner_{survey_client_};
  rpc::Background surveyor_;
};

}  // namespace encke::etcd
