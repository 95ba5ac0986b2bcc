#include "transport/engine/sender.h"

#include "base/ids.h"
#include "base/status.h"

namespace encke::transport {

absl::Status Sender::HandleCredit(PathState& path, const Frame::Credit& credit) const {
  TicketWindow& tickets = path.tickets;
  uint64_t ticket = credit.first_ticket();
  for (const uint64_t chunk : credit.chunks()) {
    if (ticket++ != tickets.end()) continue;
    if (chunk >= source_.count() || tickets.open.size() == path.link->window()) {
      return absl::DataLossError(absl::StrCat("the receiver asked for chunk ", chunk,
                                              ", which lies outside the buffer or its window"));
    }
    tickets.open.push_back({chunk});
  }
  return absl::OkStatus();
}

absl::Status Sender::SendNextChunk(PathState& path, Frame frame) const {
  const uint64_t index = path.tickets.open.front().chunk;
  path.tickets.open.pop_front();
  Frame::Chunk& chunk = *frame.mutable_chunk();
  chunk.set_ticket(path.tickets.first++);
  chunk.set_offset(source_.OffsetOf(index));
  chunk.set_size_bytes(source_.BytesIn(index));
  frame.set_served(path.tickets.first);

  const Source part = source_[index];
  std::span<const char> bytes;
  if (const auto* file = std::get_if<FileRange>(&part)) {
    const std::span<char> staging = path.link->StagingBuffer(chunk);
    ENCKE_TRY(ReadRange(*file, staging));
    bytes = staging;
  } else {
    bytes = std::get<std::span<const char>>(part);
  }
  chunk.set_checksum(Checksum(bytes));
  return path.link->SendChunk(std::move(frame), bytes);
}

}  // namespace encke::transport
