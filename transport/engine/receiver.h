// The receiving half of the transfer engine. It grants each missing chunk to one lane at a time, so
// that a faster lane gets more, and verifies each on arrival.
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
  // Keeps its account in `tally`, which outlives it.
  Receiver(const Chunks<Sink>& sink, bool rdma_only, Frame::Tally& tally, absl::Time now);

  // Fills the windows of the RDMA lanes, or if there are none, of the others.
  void Grant(std::span<PathState> lanes);
  static Frame::Credit CreditOf(const PathState& lane);
  absl::Status Hear(PathState& lane, const Frame& frame);
  absl::Status Verify(PathState& lane, const Link::Landing& landing, absl::Time now);
  // The lane's link has been destroyed, so its chunks may go another way.
  void Reclaim(const PathState& lane);

  bool complete() const { return missing_ == 0; }
  std::string checksum() const;

 private:
  std::optional<uint64_t> TakeWanted();
  void WantAgain(uint64_t chunk);
  void Count(const PathState& lane, uint64_t chunk, absl::Time now);

  const Chunks<Sink> sink_;
  const bool rdma_only_;
  Frame::Tally& tally_;
  // The chunks that have neither arrived nor an open grant. None lies before `first_wanted_`.
  std::vector<bool> wanted_;
  uint64_t first_wanted_ = 0;
  uint64_t first_never_granted_ = 0;
  uint64_t missing_;
  std::vector<uint64_t> checksums_;
  std::map<uint64_t, int> times_damaged_;
  absl::Time last_arrival_;
};

}  // namespace encke::transport
