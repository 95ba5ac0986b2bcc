// The part of the transfer engine that a caller and a node share. It keeps a link on each path,
// detects dead links, and stripes one buffer at a time over the others. The engine opens no socket
// and reads no clock, so that tests can run it on a simulated network.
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
  // Logs the failure and recovery of rails, which failover hides from the caller.
  std::function<void(const std::string&)> log;
  // Only tests change this: at another size, the chunks' checksums are not the blocks' checksums.
  uint64_t chunk_bytes = kBlockBytes;
};

// Names a rail in a message: "the RDMA rail to 192.0.2.1".
std::string RailName(Transport transport, const std::string& address);
Frame::Verdict VerdictOf(const absl::Status& status);
absl::Status NoProgressError(absl::Duration timeout);

class MultipathSession {
 public:
  class Owner {
   public:
    // Sees each frame before the session handles it, and may begin or end a transfer.
    virtual void OnFrame(const Frame& frame, absl::Time now) = 0;
    virtual void OnLinkLost(size_t path, const absl::Status& why, absl::Time now) = 0;

   protected:
    ~Owner() = default;
  };

  MultipathSession(Owner& owner, SessionSettings settings)
      : owner_(owner), settings_(std::move(settings)) {}

  // Replaces the path's link if `epoch` is newer, and otherwise drops `link`. `index` < kMaxPaths.
  void AddLink(size_t index, uint64_t epoch, std::unique_ptr<Link> link, absl::Time now);
  bool IsUp(size_t index) const { return index < paths_.size() && paths_[index].link; }
  bool Has(Transport transport) const;
  bool empty() const;
  // Whether there is no link, or none has answered for several heartbeats.
  bool silent() const;

  // Sets the fields that every frame repeats from now on. A new transfer number resets the stats.
  void SetHeader(Frame header);
  const Frame& header() const { return header_; }
  // Sends a frame on each link that needs one and is ready.
  void Flush();

  void BeginSending(const Source& source, TransferMemory memory, BlockChecksums checksums = {});
  void BeginReceiving(const Sink& sink, TransferMemory memory, bool rdma_only, absl::Time now,
                      BlockCallback on_block = nullptr);
  bool transferring() const { return sender_ || receiver_; }
  // The error once this end has failed, or the buffer's checksum once every chunk has arrived.
  const std::optional<absl::StatusOr<std::string>>& outcome() const { return outcome_; }
  // After this, nothing touches the source or the sink.
  void End(bool succeeded, absl::Time now);
  const TransferStats& stats() const { return stats_; }
  uint64_t done_bytes() const;

  void Watch(Poller& poller);
  // Does a bounded amount of work, and returns when to call again if no link wakes the poller.
  // Heartbeats run only while the owner is `active`.
  absl::Time Step(absl::Time now, bool active);

 private:
  bool ProcessEvents(PathState& path, absl::Time now);
  void HandleFrame(PathState& path, const Frame& frame, absl::Time now);
  bool ConcludeChecks(PathState& path, absl::Time now);
  // Null if the engine's thread is to work on this link's chunks itself.
  ChunkWorkers* WorkersFor(const PathState& path);
  void RegisterAhead(PathState& path);
  bool SendChunks();
  void Heartbeat(absl::Time now);
  void FailLink(PathState& path, const absl::Status& why, absl::Time now);
  void CloseLink(PathState& path, const absl::Status& why, absl::Time now);
  Frame BuildFrame(const PathState& path) const;
  void SetMemory(const TransferMemory& memory);
  void RecordFailure(const absl::Status& status);
  size_t link_count() const;

  Owner& owner_;
  const SessionSettings settings_;
  // Started by the first link that needs them, for one transfer. They outlive the paths' tasks.
  std::optional<ChunkWorkers> workers_;
  std::vector<PathState> paths_;
  absl::Time next_heartbeat_ = absl::InfinitePast();
  int silent_heartbeats_ = 0;

  Frame header_;
  TransferMemory memory_;
  TransferStats stats_;
  bool owns_stats_ = false;
  std::optional<Sender> sender_;
  std::optional<Receiver> receiver_;
  std::optional<absl::StatusOr<std::string>> outcome_;
};

}  // namespace encke::transport
