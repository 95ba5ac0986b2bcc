// Compacts etcd so that it does not fill with history, and recovers it when it has filled. Both
// affect all of etcd, so neither is done if other applications use it.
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

  // Starts a maintenance pass if one is due, and returns when to call again. The leader calls this,
  // and so does every broker while there is no leader, since a full etcd grants no lease.
  absl::Time MaintainIfDue(absl::Time now);

  // What a space may hold. The rest is for the log's garbage, etcd's history, and finishing jobs.
  uint64_t capacity_bytes() const { return quota_bytes_ / 4; }

  struct Report {
    std::vector<v1::ClusterState::EtcdMember> members;
    // The value for ClusterState.etcd_warning.
    std::string warning;
  };
  // Asks each member of etcd for its status.
  void QueryMembers(std::function<void(const Report&)> callback);

 private:
  // Runs one maintenance pass. Returns the database's size if it has just filled up.
  std::optional<uint64_t> Maintain();
  // The revision up to which etcd may be compacted. Unset if it must be left alone, or if that is
  // not known yet.
  std::optional<int64_t> CompactableRevision(bool full);
  absl::Status Compact(int64_t revision, bool physical);
  absl::Status Recover(int64_t revision);

  // The configured quota, or the smaller size at which etcd has been seen to fill up.
  uint64_t quota_bytes_;
  absl::Time next_pass_ = absl::InfinitePast();
  std::vector<std::function<void(const Report&)>> surveys_;

  // Only the maintenance thread uses these.
  Client client_;
  ForeignKeyScanner scanner_{client_};
  std::string logged_warning_;
  absl::Time next_reminder_ = absl::InfinitePast();
  int64_t compacted_ = 0;
  absl::Time seen_healthy_ = absl::InfinitePast();
  absl::Time next_recovery_ = absl::InfinitePast();
  rpc::Background maintenance_thread_;

  Client survey_client_;
  ForeignKeyScanner survey_scanner_{survey_client_};
  rpc::Background survey_thread_;
};

}  // namespace encke::etcd
