// The sending half of the transfer engine. It sends the chunks that the receiver's tickets ask for.
#pragma once

#include "absl/status/status.h"
#include "transport/engine/path_state.h"

namespace encke::transport {

class Sender {
 public:
  explicit Sender(const Chunks<Source>& source) : source_(source) {}

  absl::Status HandleCredit(PathState& path, const Frame::Credit& credit) const;
  // Adds the chunk of the path's oldest ticket to `frame`, and sends both.
  absl::Status SendNextChunk(PathState& path, Frame frame) const;

 private:
  const Chunks<Source> source_;
};

}  // namespace encke::transport
