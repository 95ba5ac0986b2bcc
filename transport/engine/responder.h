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

  // Welcomes a link whose hello has been checked.
  void Join(const Frame::Hello& hello, std::unique_ptr<Link> link, absl::Time now);
  void Watch(Poller& poller) { session_.Watch(poller); }
  // As MultipathSession::Turn.
  absl::Time Turn(absl::Time now);

  bool idle() const { return !session_.moving(); }
  // The caller has left, or has been idle for too long.
  bool over() const { return over_; }

 private:
  void Heard(const Frame& frame, absl::Time now) override;
  void Lost(size_t path, const absl::Status& why, absl::Time now) override;

  absl::Status Begin(uint64_t transfer, const Frame::Request& request, absl::Time now);
  absl::Status BeginPut(uint64_t transfer, const Frame::Request& request, absl::Time now);
  absl::Status BeginGet(uint64_t transfer, const Frame::Request& request);
  void Accept(uint64_t transfer, const std::string& checksum);
  // `outcome` is the buffer's checksum.
  void Conclude(absl::StatusOr<std::string> outcome, absl::Time now);
  void GiveVerdict(uint64_t transfer, Frame::Verdict verdict);
  absl::Time Deadline() const;

  Store& store_;
  const TransferAuthorizer authorizer_;
  const SessionSettings settings_;
  absl::Time last_progress_;
  // The store has worked since the clock was last read, for who knows how long.
  bool store_worked_ = false;
  // Set if the last link to go was closed by the caller: how long it has to return.
  std::optional<absl::Time> return_by_;
  absl::Duration grace_;
  bool over_ = false;

  // By path, and without bytes.
  std::map<int, v1::Traffic::Rail> rails_;
  std::string buffer_;
  std::unique_ptr<Incoming> incoming_;
  std::unique_ptr<Outgoing> outgoing_;
  // Last, so that its links are gone before the memory that they may reach.
  MultipathSession session_;
};

}  // namespace encke::transport
