#include "transport/engine/multipath_session.h"

#include <bitset>
#include <numeric>

#include "base/status.h"
#include "base/text.h"
#include "rpc/status.h"

namespace encke::transport {
namespace {

// A link is dead once it has been silent for this many ticks in which another one answered. While
// all are silent, the other host may be only busy, and there is no better way to turn to.
constexpr absl::Duration kTick = absl::Milliseconds(100);
constexpr int kMaxStrikes = 6;
constexpr int kMaxDamagedPerLink = 3;
constexpr int kMaxFramesPerTurn = 32;
// So that a frame fits an RDMA message.
constexpr size_t kMaxReasonBytes = 400;

uint64_t BytesInTally(const Frame::Tally& tally) {
  return std::accumulate(tally.bytes_by_path().begin(), tally.bytes_by_path().end(), uint64_t{0});
}

template <typename Extent>
std::span<const char> MemoryOf(const Extent& extent) {
  const auto* memory = std::get_if<0>(&extent);
  return memory != nullptr ? *memory : std::span<const char>();
}

}  // namespace

std::string RailName(Transport transport, const std::string& address) {
  if (transport == v1::Traffic::SHM) return "its local socket";
  return absl::StrCat("the ", v1::Traffic::Transport_Name(transport), " rail to ", address);
}

Frame::Verdict VerdictOf(const absl::Status& status) {
  Frame::Verdict verdict;
  if (status.ok()) return verdict;
  *verdict.mutable_refusal() =
      rpc::ToRefusal({status.code(), ValidUtf8(status.message().substr(0, kMaxReasonBytes))});
  return verdict;
}

absl::Status NothingHasMoved(absl::Duration timeout) {
  return absl::UnavailableError(
      absl::StrCat("nothing has moved for ", FormatSeconds(absl::ToDoubleSeconds(timeout))));
}

void MultipathSession::Join(size_t path, uint64_t epoch, std::unique_ptr<Link> link,
                            absl::Time now) {
  while (lanes_.size() <= path) lanes_.push_back({.path = lanes_.size()});
  PathState& lane = lanes_[path];
  if (epoch <= lane.epoch) return;
  if (lane.link) Close(lane, absl::AbortedError("the other end replaced it"), now);
  lane = {
      .path = path, .link = std::move(link), .epoch = epoch, .owes_frame = head_.transfer() > 0};
  if (moving()) lane.link->Load(memory_);
  silent_ticks_ = 0;
}

bool MultipathSession::Has(Transport transport) const {
  return std::ranges::any_of(lanes_, [&](const PathState& lane) {
    return lane.link && lane.link->transport() == transport;
  });
}

size_t MultipathSession::links() const {
  return std::ranges::count_if(lanes_, [](const PathState& lane) { return lane.link != nullptr; });
}

bool MultipathSession::empty() const { return links() == 0; }

bool MultipathSession::silent() const { return empty() || silent_ticks_ >= kMaxStrikes; }

void MultipathSession::Announce(Frame head) {
  if (head.transfer() != head_.transfer()) {
    tally_.Clear();
    keeps_tally_ = false;
  }
  head_ = std::move(head);
  for (PathState& lane : lanes_) lane.owes_frame = true;
}

void MultipathSession::Flush() {
  for (PathState& lane : lanes_) {
    if (!lane.link || !lane.owes_frame || !lane.link->ready()) continue;
    lane.owes_frame = false;
    lane.link->Send(Compose(lane));
  }
}

void MultipathSession::BeginSending(const Source& source, TransferMemory memory) {
  sender_.emplace(Chunks<Source>{source, settings_.chunk_bytes});
  memory.memory = MemoryOf(source);
  Load(memory);
}

void MultipathSession::BeginReceiving(const Sink& sink, TransferMemory memory, bool rdma_only,
                                      absl::Time now) {
  receiver_.emplace(Chunks<Sink>{sink, settings_.chunk_bytes}, rdma_only, tally_, now);
  keeps_tally_ = true;
  memory.memory = MemoryOf(sink);
  Load(memory);
  if (receiver_->complete()) outcome_ = receiver_->checksum();
}

void MultipathSession::Load(const TransferMemory& memory) {
  memory_ = memory;
  for (PathState& lane : lanes_) {
    if (lane.link) lane.link->Load(memory);
  }
}

void MultipathSession::End(bool succeeded, absl::Time now) {
  if (!moving()) return;
  sender_.reset();
  receiver_.reset();
  outcome_.reset();
  for (PathState& lane : lanes_) {
    if (!lane.link) continue;
    // A NIC moves bytes by itself, and only the end of the link stops it.
    if (!succeeded && lane.link->transport() == v1::Traffic::RDMA && lane.tickets.end() > 0) {
      Close(lane, absl::CancelledError("its transfer failed"), now);
    } else {
      lane.link->Unload();
      lane.tickets = {};
    }
  }
}

uint64_t MultipathSession::done_bytes() const { return BytesInTally(tally_); }

void MultipathSession::Watch(Poller& poller) {
  for (PathState& lane : lanes_) {
    if (lane.link) lane.link->Watch(poller);
  }
}

absl::Time MultipathSession::Turn(absl::Time now, bool active) {
  bool busy = false;
  for (PathState& lane : lanes_) busy |= Drain(lane, now);
  if (active && now >= next_tick_) Tick(now);
  if (receiver_ && !outcome_) receiver_->Grant(lanes_);
  busy |= Serve();
  // With an outcome, the owner has more to say.
  if (!outcome_) Flush();
  const auto failed = [](const PathState& lane) { return lane.link && !lane.link->health().ok(); };
  if (busy || std::ranges::any_of(lanes_, failed)) return now;
  return active ? next_tick_ : absl::InfiniteFuture();
}

// Stops after one chunk, so that the other lanes and the sender's credit do not wait.
bool MultipathSession::Drain(PathState& lane, absl::Time now) {
  for (int frames = 0; frames < kMaxFramesPerTurn; ++frames) {
    if (!lane.link) return frames > 0;
    const Link::Event event = lane.link->Next();
    if (const auto* frame = std::get_if<Frame>(&event)) {
      Hear(lane, *frame, now);
    } else if (const auto* landing = std::get_if<Link::Landing>(&event)) {
      Verify(lane, *landing, now);
      break;
    } else if (const absl::Status health = lane.link->health(); !health.ok()) {
      Drop(lane, health, now);
      break;
    } else {
      return frames > 0;
    }
  }
  return true;
}

void MultipathSession::Hear(PathState& lane, const Frame& frame, absl::Time now) {
  const bool current = frame.transfer() == head_.transfer();
  if (current && frame.has_tally() && !keeps_tally_ &&
      BytesInTally(frame.tally()) >= done_bytes()) {
    tally_ = frame.tally();
  }
  owner_.Heard(frame, now);
  for (PathState& other : lanes_) {
    const int path = static_cast<int>(other.path);
    if (other.link && path < frame.closed_epochs_size() &&
        other.epoch <= frame.closed_epochs(path)) {
      Drop(other, absl::UnavailableError("the other end has lost it"), now);
    }
  }
  if (!lane.link || frame.transfer() != head_.transfer()) return;
  // The other end has not heard the verdict yet.
  if (head_.has_verdict() && !frame.has_verdict()) lane.owes_frame = true;
  if (outcome_) return;
  if (sender_) Check(sender_->Hear(lane, frame.credit()));
  if (receiver_) Check(receiver_->Hear(lane, frame));
}

void MultipathSession::Verify(PathState& lane, const Link::Landing& landing, absl::Time now) {
  if (!receiver_ || outcome_) return;
  Check(receiver_->Verify(lane, landing, now));
  if (receiver_->complete()) outcome_ = receiver_->checksum();
  if (!outcome_ && lane.tickets.damaged >= kMaxDamagedPerLink && links() > 1) {
    Drop(lane, absl::DataLossError("it damages chunks"), now);
  }
}

bool MultipathSession::Serve() {
  bool served = false;
  for (PathState& lane : lanes_) {
    if (!sender_ || outcome_) break;
    if (!lane.link || lane.tickets.grants.empty() || !lane.link->ready()) continue;
    lane.owes_frame = false;
    Check(sender_->Serve(lane, Compose(lane)));
    served = true;
  }
  return served;
}

void MultipathSession::Tick(absl::Time now) {
  next_tick_ = now + kTick;
  std::bitset<kMaxPaths> answered;
  for (PathState& lane : lanes_) {
    answered[lane.path] = lane.link && lane.link->Probe();
    lane.owes_frame = true;
  }
  silent_ticks_ = answered.any() ? 0 : silent_ticks_ + 1;
  if (answered.none()) return;
  for (PathState& lane : lanes_) lane.strikes = answered[lane.path] ? 0 : lane.strikes + 1;
  for (PathState& lane : lanes_) {
    if (lane.link && lane.strikes >= kMaxStrikes) {
      Drop(lane, absl::UnavailableError("it has gone silent"), now);
    }
  }
}

void MultipathSession::Drop(PathState& lane, const absl::Status& why, absl::Time now) {
  const std::string address = lane.link->address();
  const Transport transport = lane.link->transport();
  Close(lane, why, now);
  if (!moving() || absl::IsAborted(why)) return;
  settings_.log(absl::StrCat(RailName(transport, address), " has failed: ", why.message()));
  // TCP through the same NIC has probably died too, so it gets no chunk until it answers afresh.
  for (PathState& other : lanes_) {
    if (!other.link || other.link->transport() != v1::Traffic::TCP) continue;
    if (other.link->address() != address) continue;
    other.link->Probe();
    other.strikes = std::max(other.strikes, 1);
  }
}

void MultipathSession::Close(PathState& lane, const absl::Status& why, absl::Time now) {
  // First, since until then its chunks may yet land.
  lane.link.reset();
  if (receiver_) receiver_->Reclaim(lane);
  lane.tickets = {};
  if (moving()) {
    for (PathState& other : lanes_) other.owes_frame = true;
  }
  owner_.Lost(lane.path, why, now);
}

Frame MultipathSession::Compose(const PathState& lane) const {
  Frame frame = head_;
  for (const PathState& each : lanes_) frame.add_closed_epochs(each.epoch - (each.link ? 1 : 0));
  if (keeps_tally_) *frame.mutable_tally() = tally_;
  if (receiver_) *frame.mutable_credit() = Receiver::CreditOf(lane);
  if (sender_) frame.set_served(lane.tickets.first);
  return frame;
}

void MultipathSession::Check(const absl::Status& status) {
  if (!status.ok()) outcome_ = status;
}

}  // namespace encke::transport
