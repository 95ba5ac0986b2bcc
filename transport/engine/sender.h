// The sending half of the transfer engine: it serves what the receiver grants, and decides nothing.
#pragma once

#include "absl/status/status.h"
#include "transport/engine/path_state.h"

namespace encke::transport {

class Sender {
 public:
  explicit Sender(const Chunks<Source>& source) : source_(source) {}

  absl::Status Hear(PathState& lane, const Frame::Credit& credit) const;
  // Adds the lane's first grant to `frame`, and sends it.
  absl::Status Serve(PathState& lane, Frame frame) const;

 private:
  const Chunks<Source> source_;
};

}  // namespace encke::transport
