// Keeps the statistics for `encke top`, the web page and the metrics, and logs the events of jobs
// and contexts.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>

#include "broker/scheduler/core.h"
#include "encke/v1/overview.pb.h"
#include "rpc/identity.h"

namespace encke::broker {

class Monitor {
 public:
  explicit Monitor(Core& core);

  v1::PoolOverview OverviewFor(const rpc::Identity& caller, absl::Time now);

 private:
  struct DeviceStats {
    uint64_t attempts = 0;
    uint64_t failed_attempts = 0;
    double busy_seconds = 0;
  };
  // To, from, transport and address.
  using RailKey = std::tuple<std::string, std::string, int, std::string>;

  void Observe(const tuplespace::Change& change);
  void NoteAttempt(const std::string& job_key, const v1::Decision& decision);
  void NoteResult(const v1::Tuple& result, const v1::Job& job);
  void ObserveContext(const tuplespace::Change& change);
  void NoteContext(const std::string& key, const v1::Context& before, const v1::Context& now);
  // `job_key` is empty for a move.
  void NoteTraffic(const std::string& from, const std::string& to, const v1::Traffic& traffic,
                   const std::string& job_key);
  void NoteFailover(const std::string& place, const v1::Failure& failure,
                    const std::string& job_key);
  v1::PoolOverview::DeviceLoad LoadOf(const PoolDevice& device, const rpc::Identity& caller,
                                      absl::Time now) const;

  Core& core_;
  // Only the counts and histograms are set.
  v1::PoolOverview totals_;
  absl::flat_hash_map<std::string, DeviceStats> by_device_;
  std::map<RailKey, v1::PoolOverview::RailUse> rails_;
  // Newest first.
  std::deque<v1::PoolOverview::Failover> failovers_;
  // The open contexts as users see them, by key.
  std::map<std::string, v1::Context> contexts_;
  // The previous change removed a tuple that the next change replaces.
  bool replacing_ = false;
};

}  // namespace encke::broker
