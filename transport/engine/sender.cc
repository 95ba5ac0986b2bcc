#include "transport/engine/sender.h"

#include "base/ids.h"
#include "base/status.h"

namespace encke::transport {

absl::Status Sender::Hear(PathState& lane, const Frame::Credit& credit) const {
  Tickets& tickets = lane.tickets;
  uint64_t ticket = credit.first_ticket();
  for (const uint64_t chunk : credit.chunks()) {
    if (ticket++ != tickets.end()) continue;
    if (chunk >= source_.count() || tickets.grants.size() == lane.link->window()) {
      return absl::DataLossError(absl::StrCat("the receiver asked for chunk ", chunk,
                                              ", which lies outside the buffer or its window"));
    }
    tickets.grants.push_back({chunk});
  }
  return absl::OkStatus();
}

absl::Status Sender::Serve(PathState& lane, Frame frame) const {
  const uint64_t index = lane.tickets.grants.front().chunk;
  lane.tickets.grants.pop_front();
  Frame::Chunk& chunk = *frame.mutable_chunk();
  chunk.set_ticket(lane.tickets.first++);
  chunk.set_offset(source_.OffsetOf(index));
  chunk.set_size_bytes(source_.BytesIn(index));
  frame.set_served(lane.tickets.first);

  const Source part = source_[index];
  std::span<const char> bytes;
  if (const auto* file = std::get_if<FileRange>(&part)) {
    const std::span<char> room = lane.link->Room(chunk);
    ENCKE_TRY(ReadRange(*file, room));
    bytes = room;
  } else {
    bytes = std::get<std::span<const char>>(part);
  }
  chunk.set_checksum(Checksum(bytes));
  return lane.link->SendChunk(std::move(frame), bytes);
}

}  // namespace encke::transport
