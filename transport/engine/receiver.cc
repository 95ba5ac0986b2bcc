#include "transport/engine/receiver.h"

#include <cstring>

#include "base/fd.h"
#include "base/ids.h"
#include "base/status.h"
#include "transport/checksum.h"

namespace encke::transport {
namespace {

// High enough that a link which damages every chunk is closed before the transfer is failed.
constexpr int kMaxTimesDamaged = 8;

// Only the links of the highest rank get tickets.
enum class Rank { kDown, kRelay, kDirect, kRdma };

Rank RankOf(const PathState& path) {
  if (!path.link) return Rank::kDown;
  if (path.link->transport() == v1::Traffic::RDMA) return Rank::kRdma;
  return path.link->transport() == v1::Traffic::RELAY ? Rank::kRelay : Rank::kDirect;
}

void Settle(PathState& path, uint64_t number) {
  TicketWindow& tickets = path.tickets;
  tickets.open[number - tickets.first].settled = true;
  for (; !tickets.open.empty() && tickets.open.front().settled; ++tickets.first) {
    tickets.open.pop_front();
  }
  path.needs_frame = true;
}

// Returns whether the checksum matches. Memory is checked after the copy, where no peer can write.
absl::StatusOr<bool> StoreIfIntact(const Link::ReceivedChunk& received, uint64_t checksum,
                                   const Sink& destination) {
  if (received.in_place) return Checksum(received.bytes) == checksum;
  if (const auto* memory = std::get_if<std::span<char>>(&destination)) {
    std::memcpy(memory->data(), received.bytes.data(), memory->size());
    return Checksum(*memory) == checksum;
  }
  if (Checksum(received.bytes) != checksum) return false;
  const auto& file = std::get<FileRange>(destination);
  ENCKE_TRY(WriteAt(file.fd, file.offset, received.bytes));
  return true;
}

CheckedChunk CheckChunk(Link::ReceivedChunk received, uint64_t checksum, const Sink& destination) {
  CheckedChunk checked{.ticket = received.ticket, .on_device = received.on_device};
  if (received.decrypt) {
    std::vector<char> for_file(std::holds_alternative<FileRange>(destination) ? SizeOf(destination)
                                                                              : 0);
    received.in_place = for_file.empty();
    const std::span plain =
        received.in_place ? std::get<std::span<char>>(destination) : std::span(for_file);
    checked.link_failure = received.decrypt(plain);
    received.bytes = plain;
    if (checked.link_failure.ok()) checked.intact = StoreIfIntact(received, checksum, destination);
    return checked;
  }
  checked.intact = received.on_device ? true : StoreIfIntact(received, checksum, destination);
  return checked;
}

}  // namespace

Receiver::Receiver(const Chunks<Sink>& sink, bool rdma_only, TransferStats& stats, absl::Time now,
                   BlockCallback on_block)
    : sink_(sink),
      rdma_only_(rdma_only),
      stats_(stats),
      on_block_(std::move(on_block)),
      wanted_(sink.count(), true),
      missing_(sink.count()),
      checksums_(sink.count()),
      last_arrival_(now) {}

void Receiver::IssueTickets(std::span<PathState> paths) {
  Rank best = rdma_only_ ? Rank::kRdma : Rank::kRelay;
  for (const PathState& path : paths) best = std::max(best, RankOf(path));
  while (true) {
    PathState* emptiest = nullptr;
    for (PathState& path : paths) {
      if (RankOf(path) != best || path.missed_heartbeats > 0) continue;
      const size_t open_count = path.tickets.open.size();
      if (open_count >= path.link->window()) continue;
      if (emptiest == nullptr || open_count < emptiest->tickets.open.size()) emptiest = &path;
    }
    if (emptiest == nullptr) return;
    const std::optional<uint64_t> chunk = TakeWanted();
    if (!chunk) return;
    emptiest->tickets.open.push_back({*chunk});
    emptiest->needs_frame = true;
  }
}

Frame::Credit Receiver::CreditOf(const PathState& path) {
  const TicketWindow& tickets = path.tickets;
  Frame::Credit credit;
  credit.set_first_ticket(tickets.notified);
  for (uint64_t number = tickets.notified; number < tickets.end(); ++number) {
    credit.add_chunks(tickets.open[number - tickets.first].chunk);
  }
  return credit;
}

absl::Status Receiver::HandleFrame(PathState& path, const Frame& frame) {
  TicketWindow& tickets = path.tickets;
  const auto stray = [] { return absl::DataLossError("a chunk came that was not asked for"); };
  if (frame.served() > tickets.end()) return stray();
  while (tickets.notified < frame.served()) {
    const uint64_t number = tickets.notified++;
    TicketWindow::Ticket& ticket = tickets.open[number - tickets.first];
    const Frame::Chunk& chunk = frame.chunk();
    if (!frame.has_chunk() || chunk.ticket() != number) {
      // Frames come in order, so this ticket's notice was lost.
      WantAgain(ticket.chunk);
      Settle(path, number);
      continue;
    }
    if (chunk.offset() != sink_.OffsetOf(ticket.chunk) ||
        chunk.size_bytes() != sink_.BytesIn(ticket.chunk)) {
      return stray();
    }
    ticket.checksum = chunk.checksum();
    ENCKE_TRY(path.link->ReceiveChunk(chunk, sink_[ticket.chunk]));
  }
  return absl::OkStatus();
}

void Receiver::Check(PathState& path, const Link::ReceivedChunk& received,
                     ChunkWorkers* workers) const {
  const TicketWindow::Ticket& ticket = path.tickets.open[received.ticket - path.tickets.first];
  path.tasks.checking.push_back(ChunkWorkers::Start(
      received.on_device ? nullptr : workers,
      [received, checksum = ticket.checksum, destination = sink_[ticket.chunk]] {
        return CheckChunk(received, checksum, destination);
      }));
}

absl::Status Receiver::Conclude(PathState& path, const CheckedChunk& checked, absl::Time now) {
  const TicketWindow::Ticket ticket = path.tickets.open[checked.ticket - path.tickets.first];
  ENCKE_TRY(checked.intact.status());
  Settle(path, checked.ticket);
  if (*checked.intact) {
    checksums_[ticket.chunk] = ticket.checksum;
    RecordArrival(path, ticket.chunk, now);
    if (on_block_) on_block_(ticket.chunk, checked.on_device);
    return absl::OkStatus();
  }
  if (++times_damaged_[ticket.chunk] == kMaxTimesDamaged) {
    return absl::DataLossError(absl::StrCat(
        "chunk ", ticket.chunk, " was damaged on the way, or changed while it was being sent"));
  }
  ++path.tickets.damaged;
  WantAgain(ticket.chunk);
  return absl::OkStatus();
}

void Receiver::Reclaim(const PathState& path) {
  if (path.tickets.open.empty()) return;
  stats_.set_failovers(stats_.failovers() + 1);
  for (const TicketWindow::Ticket& ticket : path.tickets.open) {
    if (!ticket.settled) WantAgain(ticket.chunk);
  }
}

std::string Receiver::checksum() const { return ChecksumOfBlocks(checksums_); }

std::optional<uint64_t> Receiver::TakeWanted() {
  while (first_wanted_ < wanted_.size() && !wanted_[first_wanted_]) ++first_wanted_;
  if (first_wanted_ == wanted_.size()) return std::nullopt;
  const uint64_t chunk = first_wanted_;
  wanted_[chunk] = false;
  if (chunk < first_never_issued_) {
    stats_.set_resent_bytes(stats_.resent_bytes() + sink_.BytesIn(chunk));
  }
  first_never_issued_ = std::max(first_never_issued_, chunk + 1);
  return chunk;
}

void Receiver::WantAgain(uint64_t chunk) {
  wanted_[chunk] = true;
  first_wanted_ = std::min(first_wanted_, chunk);
}

void Receiver::RecordArrival(const PathState& path, uint64_t chunk, absl::Time now) {
  --missing_;
  auto& bytes_by_path = *stats_.mutable_bytes_by_path();
  const int index = static_cast<int>(path.index);
  if (bytes_by_path.size() <= index) bytes_by_path.Resize(index + 1, 0);
  bytes_by_path[index] += sink_.BytesIn(chunk);
  const double pause_seconds = absl::ToDoubleSeconds(now - std::exchange(last_arrival_, now));
  stats_.set_longest_pause_seconds(std::max(stats_.longest_pause_seconds(), pause_seconds));
}

}  // namespace encke::transport
