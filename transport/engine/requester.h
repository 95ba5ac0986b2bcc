// The caller's end of a session: it makes one request at a time, over whichever paths work.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/engine/dialer.h"
#include "transport/engine/multipath_session.h"

namespace encke::transport {

struct TransferSpec {
  // A request without a verb only connects.
  Frame::Request request;
  // A PUT reads `source`. A GET or a READ writes `sink`.
  Source source;
  Sink sink;
  Registrations* registrations = nullptr;
  // If not empty, the checksum that a GET's buffer must have.
  std::string checksum;
  DeviceTarget device;
};

class Requester final : private MultipathSession::Owner {
 public:
  Requester(std::vector<Path> paths, Frame::Hello hello, const SessionSettings& settings)
      : timeout_(settings.timeout),
        session_(*this, settings),
        dialer_(std::move(paths), std::move(hello), session_, settings) {}

  // The previous request must have its result.
  void Begin(TransferSpec spec, absl::Time now);
  void Watch(Poller& poller);
  // Does a bounded amount of work, and returns when to call again.
  absl::Time Step(absl::Time now);
  // An error, or the buffer's checksum. Once this is set, nothing touches the source or the sink.
  const std::optional<absl::StatusOr<std::string>>& result() const { return result_; }
  uint64_t done_bytes() const { return stage_ == Stage::kConnecting ? 0 : session_.done_bytes(); }

  // Cancels the current request, if there is one, and tells the node that the session is over.
  void Close(absl::Time now);
  bool Has(Transport transport) const { return session_.Has(transport); }
  v1::Traffic TakeTraffic() { return std::exchange(traffic_, {}); }

 private:
  enum class Stage { kConnecting, kRequesting, kTransferring, kAborting };

  void OnFrame(const Frame& frame, absl::Time now) override;
  void OnLinkLost(size_t path, const absl::Status& why, absl::Time now) override;

  bool IsConnected(absl::Time now) const;
  void SendRequest(absl::Time now);
  void BeginTransfer(const Frame::Acceptance& acceptance, absl::Time now);
  void HandleOutcome(absl::StatusOr<std::string> outcome, absl::Time now);
  absl::Status CheckChecksum(const std::string& checksum) const;
  absl::Status CheckCanContinue(absl::Time now) const;
  absl::Time Deadline() const;
  void Finish(absl::StatusOr<std::string> result, absl::Time now);
  void RecordTraffic();
  void SetHeader(Frame header);
  bool is_put() const { return spec_.request.verb() == Frame::Request::PUT; }

  const absl::Duration timeout_;
  MultipathSession session_;
  Dialer dialer_;
  uint64_t transfers_ = 0;
  v1::Traffic traffic_;

  TransferSpec spec_;
  Stage stage_ = Stage::kConnecting;
  absl::Time last_progress_;
  std::string stored_checksum_;
  absl::Status abort_reason_;
  std::optional<absl::StatusOr<std::string>> result_;
};

}  // namespace encke::transport
