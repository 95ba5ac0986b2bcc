// The node's end of a session: it answers one caller's requests from a store.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "transport/engine/multipath_session.h"
#include "transport/store.h"

namespace encke::transport {

class Responder final : private MultipathSession::Owner {
 public:
  Responder(Store& store, const SessionSettings& settings, absl::Time now,
            TransferAuthorizer authorizer = nullptr)
      : store_(store),
        authorizer_(std::move(authorizer)),
        settings_(settings),
        last_progress_(now),
        session_(*this, settings) {}

  // Adds a link whose hello the server has checked, and acknowledges the hello with an empty frame.
  void AddLink(const Frame::Hello& hello, std::unique_ptr<Link> link, absl::Time now);
  void Watch(Poller& poller) { session_.Watch(poller); }
  // Does a bounded amount of work, and returns when to call again.
  absl::Time Step(absl::Time now);

  bool idle() const { return !session_.transferring(); }
  // Whether the caller has said farewell, has gone, or has been idle for too long.
  bool finished() const { return finished_; }

 private:
  void OnFrame(const Frame& frame, absl::Time now) override;
  void OnLinkLost(size_t path, const absl::Status& why, absl::Time now) override;

  absl::Status Begin(uint64_t transfer, const Frame::Request& request, absl::Time now);
  absl::Status BeginPut(uint64_t transfer, const Frame::Request& request, absl::Time now);
  absl::Status BeginGet(uint64_t transfer, const Frame::Request& request);
  void Accept(uint64_t transfer, const std::string& checksum);
  // Ends the transfer, if there is one. A successful `outcome` holds the buffer's checksum.
  void EndTransfer(absl::StatusOr<std::string> outcome, absl::Time now);
  void SendVerdict(uint64_t transfer, Frame::Verdict verdict);
  absl::Time Deadline() const;

  Store& store_;
  const TransferAuthorizer authorizer_;
  const SessionSettings settings_;
  absl::Time last_progress_;
  // The store was called after `now` was read. It may have blocked, which must not cause a timeout.
  bool called_store_ = false;
  // Set if the caller closed the link that was lost last: the time by which it must reconnect.
  std::optional<absl::Time> reconnect_by_;
  absl::Duration reconnect_grace_;
  bool finished_ = false;

  // The transport and address of each path, by its index.
  std::map<int, v1::Traffic::Rail> rails_;
  std::string buffer_;
  std::unique_ptr<Incoming> incoming_;
  std::unique_ptr<Outgoing> outgoing_;
  // Declared last, so that its links are destroyed before the memory that they may access.
  MultipathSession session_;
};

}  // namespace encke::transport
