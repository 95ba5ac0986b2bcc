#include "transport/engine/multipath_session.h"

#include <bitset>
#include <numeric>

#include "base/status.h"
#include "base/text.h"
#include "rpc/status.h"

namespace encke::transport {
namespace {

// A link is dead once it has missed several heartbeats that another link answered. If all links are
// silent, none is closed: the other host may only be busy, and there is no better path.
constexpr absl::Duration kHeartbeatInterval = absl::Milliseconds(100);
constexpr int kMaxMissedHeartbeats = 6;
constexpr int kMaxDamagedPerLink = 3;
constexpr int kMaxFramesPerStep = 32;
// For a smaller transfer, starting threads takes longer than they save.
constexpr uint64_t kMinConcurrentBytes = 4 * kMiB;
constexpr uint64_t kRegisteredAheadBytes = 4 * kRegistrationBytes;
// Error messages are truncated so that a frame fits in one RDMA message.
constexpr size_t kMaxReasonBytes = 400;

uint64_t TotalBytes(const TransferStats& stats) {
  return std::accumulate(stats.bytes_by_path().begin(), stats.bytes_by_path().end(), uint64_t{0});
}

template <typename Extent>
std::span<const char> MemoryOf(const Extent& extent) {
  const auto* memory = std::get_if<0>(&extent);
  return memory != nullptr ? *memory : std::span<const char>();
}

}  // namespace

std::string RailName(Transport transport, const std::string& address) {
  if (transport == v1::Traffic::SHM) return "its local socket";
  if (transport == v1::Traffic::RELAY) return "the relay at " + address;
  return absl::StrCat("the ", v1::Traffic::Transport_Name(transport), " rail to ", address);
}

Frame::Verdict VerdictOf(const absl::Status& status) {
  Frame::Verdict verdict;
  if (status.ok()) return verdict;
  *verdict.mutable_refusal() =
      rpc::ToRefusal({status.code(), ValidUtf8(status.message().substr(0, kMaxReasonBytes))});
  return verdict;
}

absl::Status NoProgressError(absl::Duration timeout) {
  return absl::UnavailableError(
      absl::StrCat("nothing has moved for ", FormatSeconds(absl::ToDoubleSeconds(timeout))));
}

void MultipathSession::AddLink(size_t index, uint64_t epoch, std::unique_ptr<Link> link,
                               absl::Time now) {
  while (paths_.size() <= index) paths_.push_back({.index = paths_.size()});
  PathState& path = paths_[index];
  if (epoch <= path.epoch) return;
  if (path.link) CloseLink(path, absl::AbortedError("the other end replaced it"), now);
  path = {.index = index, .link = std::move(link), .epoch = epoch};
  path.needs_frame = header_.transfer() > 0;
  if (transferring()) path.link->BeginTransfer(memory_);
  silent_heartbeats_ = 0;
}

bool MultipathSession::Has(Transport transport) const {
  return std::ranges::any_of(paths_, [&](const PathState& path) {
    return path.link && path.link->transport() == transport;
  });
}

size_t MultipathSession::link_count() const {
  return std::ranges::count_if(paths_, [](const PathState& path) { return path.link != nullptr; });
}

bool MultipathSession::empty() const { return link_count() == 0; }

bool MultipathSession::silent() const {
  return empty() || silent_heartbeats_ >= kMaxMissedHeartbeats;
}

void MultipathSession::SetHeader(Frame header) {
  if (header.transfer() != header_.transfer()) {
    stats_.Clear();
    owns_stats_ = false;
  }
  header_ = std::move(header);
  for (PathState& path : paths_) path.needs_frame = true;
}

void MultipathSession::Flush() {
  for (PathState& path : paths_) {
    if (!path.link || !path.needs_frame || !path.link->ready()) continue;
    path.needs_frame = false;
    path.link->Send(BuildFrame(path));
  }
}

void MultipathSession::BeginSending(const Source& source, TransferMemory memory,
                                    BlockChecksums checksums) {
  sender_.emplace(Chunks<Source>{source, settings_.chunk_bytes}, std::move(checksums));
  memory.is_source = true;
  memory.memory = MemoryOf(source);
  SetMemory(memory);
}

void MultipathSession::BeginReceiving(const Sink& sink, TransferMemory memory, bool rdma_only,
                                      absl::Time now, BlockCallback on_block) {
  receiver_.emplace(Chunks<Sink>{sink, settings_.chunk_bytes}, rdma_only, stats_, now,
                    std::move(on_block));
  owns_stats_ = true;
  memory.memory = MemoryOf(sink);
  SetMemory(memory);
  if (receiver_->complete()) outcome_ = receiver_->checksum();
}

void MultipathSession::SetMemory(const TransferMemory& memory) {
  memory_ = memory;
  for (PathState& path : paths_) {
    if (path.link) path.link->BeginTransfer(memory);
  }
}

void MultipathSession::End(bool succeeded, absl::Time now) {
  if (!transferring()) return;
  for (PathState& path : paths_) path.tasks = {};
  workers_.reset();
  sender_.reset();
  receiver_.reset();
  outcome_.reset();
  for (PathState& path : paths_) {
    if (!path.link) continue;
    // A NIC may still be moving this transfer's chunks, and only destroying the link stops it.
    if (!succeeded && path.link->transport() == v1::Traffic::RDMA && path.tickets.end() > 0) {
      CloseLink(path, absl::CancelledError("its transfer failed"), now);
    } else {
      path.link->EndTransfer();
      path.tickets = {};
    }
  }
}

uint64_t MultipathSession::done_bytes() const { return TotalBytes(stats_); }

void MultipathSession::Watch(Poller& poller) {
  for (PathState& path : paths_) {
    if (path.link) path.link->Watch(poller);
  }
  if (workers_) workers_->Watch(poller);
}

absl::Time MultipathSession::Step(absl::Time now, bool active) {
  bool busy = false;
  if (workers_) workers_->Rearm();
  for (PathState& path : paths_) {
    busy |= ProcessEvents(path, now);
    busy |= ConcludeChecks(path, now);
    RegisterAhead(path);
  }
  if (active && now >= next_heartbeat_) Heartbeat(now);
  if (receiver_ && !outcome_) receiver_->IssueTickets(paths_);
  busy |= SendChunks();
  // With an outcome, the owner is about to set a new header, and will flush that.
  if (!outcome_) Flush();
  const auto failed = [](const PathState& path) { return path.link && !path.link->health().ok(); };
  if (busy || std::ranges::any_of(paths_, failed)) return now;
  return active ? next_heartbeat_ : absl::InfiniteFuture();
}

// Returns whether it did any work. Stops after it has checked a chunk itself, so that the other
// paths, and the credit that the sender is waiting for, are not delayed.
bool MultipathSession::ProcessEvents(PathState& path, absl::Time now) {
  for (int frames = 0; frames < kMaxFramesPerStep; ++frames) {
    if (!path.link) return frames > 0;
    const Link::Event event = path.link->Next();
    if (const auto* frame = std::get_if<Frame>(&event)) {
      HandleFrame(path, *frame, now);
    } else if (const auto* received = std::get_if<Link::ReceivedChunk>(&event)) {
      if (!receiver_ || outcome_) continue;
      ChunkWorkers* const workers = WorkersFor(path);
      receiver_->Check(path, *received, workers);
      if (workers == nullptr) break;
    } else if (const absl::Status health = path.link->health(); !health.ok()) {
      FailLink(path, health, now);
      break;
    } else {
      return frames > 0;
    }
  }
  return true;
}

void MultipathSession::HandleFrame(PathState& path, const Frame& frame, absl::Time now) {
  const bool current = frame.transfer() == header_.transfer();
  if (current && frame.has_tally() && !owns_stats_ && TotalBytes(frame.tally()) >= done_bytes()) {
    stats_ = frame.tally();
  }
  owner_.OnFrame(frame, now);
  for (PathState& other : paths_) {
    const int index = static_cast<int>(other.index);
    if (other.link && index < frame.closed_epochs_size() &&
        other.epoch <= frame.closed_epochs(index)) {
      FailLink(other, absl::UnavailableError("the other end has lost it"), now);
    }
  }
  if (!path.link || frame.transfer() != header_.transfer()) return;
  // The other end has not received the verdict yet, so send it again.
  if (header_.has_verdict() && !frame.has_verdict()) path.needs_frame = true;
  if (outcome_) return;
  if (sender_) RecordFailure(sender_->HandleCredit(path, frame.credit()));
  if (receiver_) RecordFailure(receiver_->HandleFrame(path, frame));
}

bool MultipathSession::ConcludeChecks(PathState& path, absl::Time now) {
  auto& checking = path.tasks.checking;
  bool concluded = false;
  for (; receiver_ && !outcome_ && !checking.empty() && checking.front().done(); concluded = true) {
    const CheckedChunk checked = std::move(checking.front().result());
    checking.pop_front();
    if (!checked.link_failure.ok()) {
      FailLink(path, checked.link_failure, now);
      return true;
    }
    RecordFailure(receiver_->Conclude(path, checked, now));
    if (receiver_->complete()) outcome_ = receiver_->checksum();
    if (!outcome_ && path.tickets.damaged >= kMaxDamagedPerLink && link_count() > 1) {
      FailLink(path, absl::DataLossError("it damages chunks"), now);
    }
  }
  return concluded;
}

ChunkWorkers* MultipathSession::WorkersFor(const PathState& path) {
  if (!path.link || !path.link->concurrent() || !transferring() ||
      memory_.memory.size() < kMinConcurrentBytes) {
    return nullptr;
  }
  if (!workers_) {
    absl::StatusOr<EventFd> wake = EventFd::Create();
    if (!wake.ok()) return nullptr;
    workers_.emplace(*std::move(wake));
  }
  return &*workers_;
}

void MultipathSession::RegisterAhead(PathState& path) {
  ChunkWorkers* const workers = WorkersFor(path);
  if (workers == nullptr) return;
  PathTasks& tasks = path.tasks;
  while (!tasks.registering.empty() && tasks.registering.front().done()) {
    tasks.registering.pop_front();
  }
  const uint64_t done = done_bytes();
  const uint64_t until = std::min<uint64_t>(done + kRegisteredAheadBytes, memory_.memory.size());
  for (uint64_t& offset = tasks.registered_bytes; offset < until; offset += kRegistrationBytes) {
    if (offset + kRegistrationBytes <= done || path.link->MovesInPlace(offset)) continue;
    tasks.registering.push_back(ChunkWorkers::Start(workers, [&link = *path.link, at = offset] {
      link.RegisterAhead(at);
      return std::monostate();
    }));
  }
}

bool MultipathSession::SendChunks() {
  bool served = false;
  for (PathState& path : paths_) {
    if (!sender_ || outcome_) break;
    if (!path.link) continue;
    sender_->StageChunks(path, WorkersFor(path));
    for (; !outcome_ && Sender::CanSend(path); served = true) {
      path.needs_frame = false;
      RecordFailure(Sender::SendNextChunk(path, BuildFrame(path)));
    }
  }
  return served;
}

void MultipathSession::Heartbeat(absl::Time now) {
  next_heartbeat_ = now + kHeartbeatInterval;
  std::bitset<kMaxPaths> answered;
  for (PathState& path : paths_) {
    answered[path.index] = path.link && path.link->Probe();
    path.needs_frame = true;
  }
  silent_heartbeats_ = answered.any() ? 0 : silent_heartbeats_ + 1;
  if (answered.none()) return;
  for (PathState& path : paths_)
    path.missed_heartbeats = answered[path.index] ? 0 : path.missed_heartbeats + 1;
  for (PathState& path : paths_) {
    if (path.link && path.missed_heartbeats >= kMaxMissedHeartbeats) {
      FailLink(path, absl::UnavailableError("it has gone silent"), now);
    }
  }
}

void MultipathSession::FailLink(PathState& path, const absl::Status& why, absl::Time now) {
  const std::string address = path.link->address();
  const Transport transport = path.link->transport();
  CloseLink(path, why, now);
  if (!transferring() || absl::IsAborted(why)) return;
  settings_.log(absl::StrCat(RailName(transport, address), " has failed: ", why.message()));
  // TCP through the same NIC has probably died too, so it gets no chunk until it answers again.
  for (PathState& other : paths_) {
    if (!other.link || other.link->transport() != v1::Traffic::TCP) continue;
    if (other.link->address() != address) continue;
    other.link->Probe();
    other.missed_heartbeats = std::max(other.missed_heartbeats, 1);
  }
}

void MultipathSession::CloseLink(PathState& path, const absl::Status& why, absl::Time now) {
  // Destroy these first: until then, they may still write the chunks that are reassigned below.
  path.tasks = {};
  path.link.reset();
  if (receiver_) receiver_->Reclaim(path);
  path.tickets = {};
  if (transferring()) {
    for (PathState& other : paths_) other.needs_frame = true;
  }
  owner_.OnLinkLost(path.index, why, now);
}

Frame MultipathSession::BuildFrame(const PathState& path) const {
  Frame frame = header_;
  for (const PathState& each : paths_) frame.add_closed_epochs(each.epoch - (each.link ? 1 : 0));
  if (owns_stats_) *frame.mutable_tally() = stats_;
  if (receiver_) *frame.mutable_credit() = Receiver::CreditOf(path);
  if (sender_) frame.set_served(path.tickets.first);
  return frame;
}

void MultipathSession::RecordFailure(const absl::Status& status) {
  if (!status.ok()) outcome_ = status;
}

}  // namespace encke::transport
