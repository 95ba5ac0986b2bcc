#include "transport/engine/receiver.h"

#include <cstring>

#include "base/fd.h"
#include "base/ids.h"
#include "base/status.h"
#include "transport/checksum.h"

namespace encke::transport {
namespace {

// Enough for a chunk to outlast a rail that damages everything.
constexpr int kMaxTimesDamaged = 8;

bool IsRdma(const PathState& lane) {
  return lane.link && lane.link->transport() == v1::Traffic::RDMA;
}

void Settle(PathState& lane, uint64_t ticket) {
  Tickets& tickets = lane.tickets;
  tickets.grants[ticket - tickets.first].settled = true;
  for (; !tickets.grants.empty() && tickets.grants.front().settled; ++tickets.first) {
    tickets.grants.pop_front();
  }
  lane.owes_frame = true;
}

// Whether the sink now has the chunk. Memory is checked after the copy, where no peer can write.
absl::StatusOr<bool> PlaceIfIntact(const Link::Landing& landing, uint64_t checksum,
                                   const Sink& place) {
  if (landing.in_place) return Checksum(landing.bytes) == checksum;
  if (const auto* memory = std::get_if<std::span<char>>(&place)) {
    std::memcpy(memory->data(), landing.bytes.data(), memory->size());
    return Checksum(*memory) == checksum;
  }
  if (Checksum(landing.bytes) != checksum) return false;
  const auto& file = std::get<FileRange>(place);
  ENCKE_TRY(WriteAt(file.fd, file.offset, landing.bytes));
  return true;
}

}  // namespace

Receiver::Receiver(const Chunks<Sink>& sink, bool rdma_only, Frame::Tally& tally, absl::Time now)
    : sink_(sink),
      rdma_only_(rdma_only),
      tally_(tally),
      wanted_(sink.count(), true),
      missing_(sink.count()),
      checksums_(sink.count()),
      last_arrival_(now) {}

void Receiver::Grant(std::span<PathState> lanes) {
  const bool by_rdma = rdma_only_ || std::ranges::any_of(lanes, IsRdma);
  while (true) {
    PathState* emptiest = nullptr;
    for (PathState& lane : lanes) {
      if (!lane.link || IsRdma(lane) != by_rdma || lane.strikes > 0) continue;
      const size_t open = lane.tickets.grants.size();
      if (open >= lane.link->window()) continue;
      if (emptiest == nullptr || open < emptiest->tickets.grants.size()) emptiest = &lane;
    }
    if (emptiest == nullptr) return;
    const std::optional<uint64_t> chunk = TakeWanted();
    if (!chunk) return;
    emptiest->tickets.grants.push_back({*chunk});
    emptiest->owes_frame = true;
  }
}

Frame::Credit Receiver::CreditOf(const PathState& lane) {
  const Tickets& tickets = lane.tickets;
  Frame::Credit credit;
  credit.set_first_ticket(tickets.noticed);
  for (uint64_t ticket = tickets.noticed; ticket < tickets.end(); ++ticket) {
    credit.add_chunks(tickets.grants[ticket - tickets.first].chunk);
  }
  return credit;
}

absl::Status Receiver::Hear(PathState& lane, const Frame& frame) {
  Tickets& tickets = lane.tickets;
  const auto stray = [] { return absl::DataLossError("a chunk came that was not asked for"); };
  if (frame.served() > tickets.end()) return stray();
  while (tickets.noticed < frame.served()) {
    const uint64_t ticket = tickets.noticed++;
    Tickets::Grant& grant = tickets.grants[ticket - tickets.first];
    const Frame::Chunk& chunk = frame.chunk();
    if (!frame.has_chunk() || chunk.ticket() != ticket) {
      // Frames come in order, so this ticket's notice was lost.
      WantAgain(grant.chunk);
      Settle(lane, ticket);
      continue;
    }
    if (chunk.offset() != sink_.OffsetOf(grant.chunk) ||
        chunk.size_bytes() != sink_.BytesIn(grant.chunk)) {
      return stray();
    }
    grant.checksum = chunk.checksum();
    ENCKE_TRY(lane.link->Land(chunk, sink_[grant.chunk]));
  }
  return absl::OkStatus();
}

absl::Status Receiver::Verify(PathState& lane, const Link::Landing& landing, absl::Time now) {
  const Tickets::Grant grant = lane.tickets.grants[landing.ticket - lane.tickets.first];
  ENCKE_ASSIGN(const bool intact, PlaceIfIntact(landing, grant.checksum, sink_[grant.chunk]));
  Settle(lane, landing.ticket);
  if (intact) {
    checksums_[grant.chunk] = grant.checksum;
    Count(lane, grant.chunk, now);
    return absl::OkStatus();
  }
  if (++times_damaged_[grant.chunk] == kMaxTimesDamaged) {
    return absl::DataLossError(absl::StrCat(
        "chunk ", grant.chunk, " was damaged on the way, or changed while it was being sent"));
  }
  ++lane.tickets.damaged;
  WantAgain(grant.chunk);
  return absl::OkStatus();
}

void Receiver::Reclaim(const PathState& lane) {
  if (lane.tickets.grants.empty()) return;
  tally_.set_failovers(tally_.failovers() + 1);
  for (const Tickets::Grant& grant : lane.tickets.grants) {
    if (!grant.settled) WantAgain(grant.chunk);
  }
}

std::string Receiver::checksum() const { return ChecksumOfBlocks(checksums_); }

std::optional<uint64_t> Receiver::TakeWanted() {
  while (first_wanted_ < wanted_.size() && !wanted_[first_wanted_]) ++first_wanted_;
  if (first_wanted_ == wanted_.size()) return std::nullopt;
  const uint64_t chunk = first_wanted_;
  wanted_[chunk] = false;
  if (chunk < first_never_granted_) {
    tally_.set_resent_bytes(tally_.resent_bytes() + sink_.BytesIn(chunk));
  }
  first_never_granted_ = std::max(first_never_granted_, chunk + 1);
  return chunk;
}

void Receiver::WantAgain(uint64_t chunk) {
  wanted_[chunk] = true;
  first_wanted_ = std::min(first_wanted_, chunk);
}

void Receiver::Count(const PathState& lane, uint64_t chunk, absl::Time now) {
  --missing_;
  auto& bytes_by_path = *tally_.mutable_bytes_by_path();
  const int path = static_cast<int>(lane.path);
  if (bytes_by_path.size() <= path) bytes_by_path.Resize(path + 1, 0);
  bytes_by_path[path] += sink_.BytesIn(chunk);
  const double pause_seconds = absl::ToDoubleSeconds(now - std::exchange(last_arrival_, now));
  tally_.set_longest_pause_seconds(std::max(tally_.longest_pause_seconds(), pause_seconds));
}

}  // namespace encke::transport
