// What a caller and a node do alike: they keep a set of links, tell which of them have died, and
// move one buffer at a time over the rest. Like all of the engine, it has no socket and no clock.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "transport/checksum.h"
#include "transport/engine/path_state.h"
#include "transport/engine/receiver.h"
#include "transport/engine/sender.h"

namespace encke::transport {

struct SessionSettings {
  // How long a transfer may go without progress.
  absl::Duration timeout;
  // Told of rails that fail and return, which no caller's error would mention.
  std::function<void(const std::string&)> log;
  // Only at this size are the chunks' checksums those of a buffer's blocks.
  uint64_t chunk_bytes = kBlockBytes;
};

// "the RDMA rail to 192.0.2.1".
std::string RailName(Transport transport, const std::string& address);
Frame::Verdict VerdictOf(const absl::Status& status);
absl::Status NothingHasMoved(absl::Duration timeout);

class MultipathSession {
 public:
  class Owner {
   public:
    // Sees each frame first, and may begin or end a transfer.
    virtual void Heard(const Frame& frame, absl::Time now) = 0;
    virtual void Lost(size_t path, const absl::Status& why, absl::Time now) = 0;

   protected:
    ~Owner() = default;
  };

  MultipathSession(Owner& owner, SessionSettings settings)
      : owner_(owner), settings_(std::move(settings)) {}

  // The link replaces one of an earlier epoch. `path` is below kMaxPaths.
  void Join(size_t path, uint64_t epoch, std::unique_ptr<Link> link, absl::Time now);
  bool IsUp(size_t path) const { return path < lanes_.size() && lanes_[path].link; }
  bool Has(Transport transport) const;
  bool empty() const;
  // Whether no link has answered for a while.
  bool silent() const;

  // The fields that each frame repeats from now on. With a new transfer, the tally starts afresh.
  void Announce(Frame head);
  const Frame& head() const { return head_; }
  // Sends a frame on each link that owes one and is ready.
  void Flush();

  void BeginSending(const Source& source, TransferMemory memory);
  void BeginReceiving(const Sink& sink, TransferMemory memory, bool rdma_only, absl::Time now);
  bool moving() const { return sender_ || receiver_; }
  // Set once this end has failed, or has received everything: then it is the buffer's checksum.
  const std::optional<absl::StatusOr<std::string>>& outcome() const { return outcome_; }
  // After this, nothing touches the source or the sink.
  void End(bool succeeded, absl::Time now);
  const Frame::Tally& tally() const { return tally_; }
  uint64_t done_bytes() const;

  void Watch(Poller& poller);
  // Does a bounded amount of work, and returns when to call again if no link wakes the poller.
  // Links are tested only while the owner is `active`.
  absl::Time Turn(absl::Time now, bool active);

 private:
  bool Drain(PathState& lane, absl::Time now);
  void Hear(PathState& lane, const Frame& frame, absl::Time now);
  void Verify(PathState& lane, const Link::Landing& landing, absl::Time now);
  bool Serve();
  void Tick(absl::Time now);
  // For a link that has failed.
  void Drop(PathState& lane, const absl::Status& why, absl::Time now);
  void Close(PathState& lane, const absl::Status& why, absl::Time now);
  Frame Compose(const PathState& lane) const;
  void Load(const TransferMemory& memory);
  void Check(const absl::Status& status);
  size_t links() const;

  Owner& owner_;
  const SessionSettings settings_;
  // By path.
  std::vector<PathState> lanes_;
  absl::Time next_tick_ = absl::InfinitePast();
  int silent_ticks_ = 0;

  Frame head_;
  TransferMemory memory_;
  Frame::Tally tally_;
  bool keeps_tally_ = false;
  std::optional<Sender> sender_;
  std::optional<Receiver> receiver_;
  std::optional<absl::StatusOr<std::string>> outcome_;
};

}  // namespace encke::transport
