// The receiving half of the transfer engine. It assigns each missing chunk to one path at a time as
// windows free up, so that a faster path gets more, and it verifies each chunk on arrival.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "transport/engine/path_state.h"

namespace encke::transport {

class Receiver {
 public:
  // `stats` is updated as chunks arrive, and outlives the receiver.
  Receiver(const Chunks<Sink>& sink, bool rdma_only, TransferStats& stats, absl::Time now,
           BlockCallback on_block);

  // Fills the RDMA links' windows. Other links get tickets only if RDMA is down and not required,
  // and a relay only if there is no other link.
  void IssueTickets(std::span<PathState> paths);
  static Frame::Credit CreditOf(const PathState& path);
  absl::Status HandleFrame(PathState& path, const Frame& frame);
  // Begins to verify the chunk and to put it in the sink. Pass the task's result to Conclude.
  void Check(PathState& path, const Link::ReceivedChunk& received, ChunkWorkers* workers) const;
  absl::Status Conclude(PathState& path, const CheckedChunk& checked, absl::Time now);
  // Call after destroying the path's link, so that its open chunks can be assigned to other paths.
  void Reclaim(const PathState& path);

  bool complete() const { return missing_ == 0; }
  std::string checksum() const;

 private:
  std::optional<uint64_t> TakeWanted();
  void WantAgain(uint64_t chunk);
  void RecordArrival(const PathState& path, uint64_t chunk, absl::Time now);

  const Chunks<Sink> sink_;
  const bool rdma_only_;
  TransferStats& stats_;
  const BlockCallback on_block_;
  // The chunks that have neither arrived nor an open ticket. None lies before `first_wanted_`.
  std::vector<bool> wanted_;
  uint64_t first_wanted_ = 0;
  uint64_t first_never_issued_ = 0;
  uint64_t missing_;
  std::vector<uint64_t> checksums_;
  std::map<uint64_t, int> times_damaged_;
  absl::Time last_arrival_;
};

}  // namespace encke::transport
