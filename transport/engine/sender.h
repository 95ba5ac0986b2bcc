// The sending half of the transfer engine. It sends the chunks that the receiver's tickets ask for.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "transport/block_checksum_cache.h"
#include "transport/engine/path_state.h"

namespace encke::transport {

class Sender {
 public:
  // `checksums` may be null.
  Sender(const Chunks<Source>& source, BlockChecksums checksums);

  absl::Status HandleCredit(PathState& path, const Frame::Credit& credit) const;
  // Begins to stage the chunks of all open tickets. Without workers, it stages the oldest at once
  // if the link is ready.
  void StageChunks(PathState& path, ChunkWorkers* workers);
  static bool CanSend(const PathState& path);
  // Adds the chunk of the path's oldest ticket to `frame`, and sends both.
  static absl::Status SendNextChunk(PathState& path, Frame frame);

 private:
  std::optional<uint64_t> TakeKnownChecksum(uint64_t chunk);

  const Chunks<Source> source_;
  const BlockChecksums checksums_;
  // Which of those have not been used yet.
  std::vector<bool> unused_;
};

}  // namespace encke::transport
