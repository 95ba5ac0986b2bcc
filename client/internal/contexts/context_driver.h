// Keeps a context on a device: connects, feeds it the log, and after a loss, a failure or the
// broker's advice goes on to the next. Nothing blocks.
#pragma once

#include <optional>
#include <set>

#include "base/backoff.h"
#include "client/internal/contexts/command_link.h"
#include "client/internal/contexts/kernel_needs.h"
#include "client/internal/contexts/replay_log.h"
#include "client/internal/contexts/reservation_client.h"

namespace encke::client {

// For one thread at a time.
class ContextDriver {
 public:
  struct Parts {
    const ContextOptions& options;
    BrokerConnection& broker;
    StoreAccess& store;
    HostMemory& memory;
    ReplayLog& log;
    KernelNeeds& needs;
    // The sizes of the program's arrays.
    const std::multiset<uint64_t>& array_sizes;
    std::function<void()> wake;
  };
  explicit ContextDriver(Parts parts);

  // No device is asked for until this is called, so that the broker knows a kernel to choose by.
  void Start() { started_ = true; }
  // Returns when it must next be called.
  absl::Time Advance();
  void Watch(transport::Poller& poller);

  // Not OK from a command's failure until Resume.
  const absl::Status& failure() const { return failure_; }
  // Whether the commands before the one that failed have all ended.
  bool settled() const { return parts_.log.delivered() >= stop_at_; }
  absl::Status Resume();
  // Fails the entry of this number, which has never ended.
  void Cancel(uint64_t entry);
  // Fails every unfinished command for good, and gives the device back.
  void Close();
  bool closed() const { return state_ == State::kIdle && !reservations_.closing(); }

  ContextStatistics statistics() const;

 private:
  enum class State {
    // The context has no reservation, and has asked for none.
    kIdle,
    // It waits for a reservation, or for the connection to its worker.
    kAsking,
    kConnected,
    // It has closed the connection, and lets the worker's last usage reach the broker.
    kLeaving,
  };

  // Each may change the state, and is then followed by the next state's.
  void AdvanceIdle();
  void AdvanceAsking();
  void AdvanceConnected();
  void AdvanceLeaving();
  void TakeResults();
  // Returns whether the broker has ended the context, or refused it.
  bool HandleRefusal();

  uint32_t WantedRevision() const;
  std::vector<Kernel> UpdateNeeds();
  void Leave();
  // One of the next `suspects` commands may be at fault.
  void Lose(v1::Failure cause, uint32_t suspects);
  void Avoid(v1::Failure::Kind kind);
  // For when no device takes the context as it is.
  void GiveUpPlacing(const absl::Status& status, v1::Failure::Kind kind);
  void Fail(uint64_t entry, const absl::Status& status, v1::Failure::Kind kind);
  void FailForGood(const absl::Status& status, v1::Failure::Kind kind);
  void Print(const std::string& text) const;

  const Parts parts_;
  ReservationClient reservations_;
  std::optional<CommandLink> link_;
  State state_ = State::kIdle;
  bool started_ = false;
  // In kIdle, when to ask again. In kLeaving, when to stop waiting.
  absl::Time state_until_ = absl::InfinitePast();
  absl::Time connected_at_;
  uint64_t checkpoints_before_link_ = 0;
  uint32_t failed_connections_ = 0;

  // These start afresh whenever the context gets further than it has been.
  uint64_t progress_mark_ = 0;
  Backoff backoff_{absl::Milliseconds(100), absl::Seconds(2)};
  bool must_pause_ = false;
  // Since when commands have waited in vain, and whether that is after leaving a device.
  std::optional<absl::Time> stalled_since_;
  bool has_left_device_ = false;

  // An entry at which devices have failed, how often, and the error if none succeeds.
  struct Suspect {
    uint64_t entry;
    int failures;
    v1::Failure cause;
  };
  std::optional<Suspect> suspect_;
  uint64_t single_step_until_ = 0;
  // Set if no device takes all the kernels, so that the commands before the culprit still run.
  bool one_kernel_at_a_time_ = false;

  absl::Status failure_;
  // What the broker is told of it.
  std::optional<v1::Failure> reported_failure_;
  bool resumable_ = true;
  // No entry from this number on is sent.
  uint64_t stop_at_ = UINT64_MAX;
};

}  // namespace encke::client
