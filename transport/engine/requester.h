// The calling end of a session: it makes one request at a time, over whichever paths work.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/engine/dialer.h"
#include "transport/engine/multipath_session.h"

namespace encke::transport {

struct Call {
  // Without a verb, the call only connects.
  Frame::Request request;
  // For a PUT, and for a GET or READ.
  Source source;
  Sink sink;
  Registrations* registrations = nullptr;
  // What a GET must find, unless it is empty.
  std::string checksum;
};

class Requester final : private MultipathSession::Owner {
 public:
  Requester(std::vector<Path> paths, Frame::Hello hello, const SessionSettings& settings)
      : timeout_(settings.timeout),
        session_(*this, settings),
        dialer_(std::move(paths), std::move(hello), session_, settings) {}

  // The call before must have its result.
  void Begin(Call call, absl::Time now);
  void Watch(Poller& poller);
  // As MultipathSession::Turn.
  absl::Time Turn(absl::Time now);
  // The buffer's checksum. Once this is set, nothing touches the call's memory.
  const std::optional<absl::StatusOr<std::string>>& result() const { return result_; }
  uint64_t done_bytes() const { return stage_ == Stage::kConnecting ? 0 : session_.done_bytes(); }

  // Cancels the call, if there is one, and tells the node that no other will follow.
  void Leave(absl::Time now);
  bool Has(Transport transport) const { return session_.Has(transport); }
  v1::Traffic TakeTraffic() { return std::exchange(traffic_, {}); }

 private:
  enum class Stage { kConnecting, kAsking, kMoving, kWithdrawing };

  void Heard(const Frame& frame, absl::Time now) override;
  void Lost(size_t path, const absl::Status& why, absl::Time now) override;

  bool IsConnected(absl::Time now) const;
  void Ask(absl::Time now);
  void Move(const Frame::Acceptance& acceptance, absl::Time now);
  void Conclude(absl::StatusOr<std::string> outcome, absl::Time now);
  absl::Status CheckChecksum(const std::string& checksum) const;
  absl::Status CheckHope(absl::Time now) const;
  absl::Time Deadline() const;
  void Finish(absl::StatusOr<std::string> result, absl::Time now);
  void RecordTraffic();
  void Announce(Frame head);
  bool is_put() const { return call_.request.verb() == Frame::Request::PUT; }

  const absl::Duration timeout_;
  MultipathSession session_;
  Dialer dialer_;
  uint64_t transfers_ = 0;
  v1::Traffic traffic_;

  Call call_;
  Stage stage_ = Stage::kConnecting;
  absl::Time last_progress_;
  std::string stored_checksum_;
  // Why a PUT is being withdrawn.
  absl::Status failure_;
  std::optional<absl::StatusOr<std::string>> result_;
};

}  // namespace encke::transport
