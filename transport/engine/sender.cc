#include "transport/engine/sender.h"

#include "base/ids.h"
#include "base/status.h"

namespace encke::transport {
namespace {

absl::StatusOr<std::span<const char>> ReadAndStage(Link& link, const Source& part,
                                                   std::optional<uint64_t> checksum,
                                                   Frame::Chunk& notice) {
  std::span<const char> bytes;
  if (const auto* file = std::get_if<FileRange>(&part)) {
    const std::span<char> staging = link.StagingBuffer(notice);
    ENCKE_TRY(ReadRange(*file, staging));
    bytes = staging;
  } else {
    bytes = std::get<std::span<const char>>(part);
  }
  ENCKE_ASSIGN(const std::span<const char> staged, link.StageChunk(notice, bytes));
  // Afterwards, since encrypting has brought the bytes into the cache.
  notice.set_checksum(checksum ? *checksum : Checksum(bytes));
  return staged;
}

}  // namespace

Sender::Sender(const Chunks<Source>& source, BlockChecksums checksums)
    : source_(source),
      checksums_(std::move(checksums)),
      unused_(source.count(), checksums_ && checksums_->size() == source.count()) {}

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

// A chunk that is asked for again is hashed afresh. If the memory itself has changed, the chunk
// then arrives, and the buffer's checksum shows that the fault is the node's and not the rail's.
std::optional<uint64_t> Sender::TakeKnownChecksum(uint64_t chunk) {
  if (!unused_[chunk]) return std::nullopt;
  unused_[chunk] = false;
  return (*checksums_)[chunk];
}

void Sender::StageChunks(PathState& path, ChunkWorkers* workers) {
  auto& staging = path.tasks.staging;
  size_t wanted = path.tickets.open.size();
  if (workers == nullptr) wanted = std::min<size_t>(wanted, path.link->ready() ? 1 : 0);
  while (staging.size() < wanted) {
    const uint64_t index = path.tickets.open[staging.size()].chunk;
    const std::optional<uint64_t> known = TakeKnownChecksum(index);
    const auto stage = [&link = *path.link, ticket = path.tickets.first + staging.size(),
                        offset = source_.OffsetOf(index), part = source_[index], known] {
      StagedChunk staged;
      staged.notice.set_ticket(ticket);
      staged.notice.set_offset(offset);
      staged.notice.set_size_bytes(SizeOf(part));
      staged.bytes = ReadAndStage(link, part, known, staged.notice);
      return staged;
    };
    // Handing over takes longer than a chunk takes that needs no hashing, copying or encrypting.
    const bool is_trivial = known && path.link->MovesInPlace(source_.OffsetOf(index));
    staging.push_back(ChunkWorkers::Start(is_trivial ? nullptr : workers, stage));
  }
}

bool Sender::CanSend(const PathState& path) {
  return !path.tasks.staging.empty() && path.tasks.staging.front().done() && path.link->ready();
}

absl::Status Sender::SendNextChunk(PathState& path, Frame frame) {
  StagedChunk staged = std::move(path.tasks.staging.front().result());
  path.tasks.staging.pop_front();
  path.tickets.open.pop_front();
  frame.set_served(++path.tickets.first);
  ENCKE_TRY(staged.bytes.status());
  *frame.mutable_chunk() = std::move(staged.notice);
  return path.link->SendChunk(std::move(frame), *staged.bytes);
}

}  // namespace encke::transport
