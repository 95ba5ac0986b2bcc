// Joins the pool and stays in it: connects to a broker, claims the worker's name, renews its lease,
// and receives assignments through a standing take.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rpc/reconnector.h"
#include "worker/control/assignment_table.h"
#include "worker/options.h"

namespace encke::worker {

// The id that tells this worker from another with the same name, across restarts. It is kept in the
// state folder, and made on first use.
absl::StatusOr<std::string> LoadIdentity(const std::filesystem::path& state);

// Used on the loop's thread.
class Membership {
 public:
  struct Parts {
    rpc::Loop& loop;
    BrokerSession& session;
    AssignmentTable& assignments;
    // `announce` writes the worker's tuples under this lease, and then each change until `pause`.
    std::function<void(uint64_t lease)> announce;
    std::function<void()> pause;
    std::function<void(std::shared_ptr<Task>)> on_task;
    std::function<void(const v1::Tuple&, const v1::DiscardAssignment&)> on_discard;
    std::function<void()> on_recall;
    std::function<void()> on_joined;
    std::function<void(const absl::Status&)> on_fatal;
    // Optional. Receives the pool's ids before the worker publishes anything. An error is fatal.
    std::function<absl::Status(const std::vector<std::string>&)> on_pool;
    // Likewise for the broker. The first time, it may change the worker's own endpoint.
    std::function<absl::Status(const BrokerSession::Broker&, v1::Endpoint& own)> on_broker;
  };
  Membership(const Options& options, v1::Worker self, Parts parts)
      : options_(options), self_(std::move(self)), parts_(std::move(parts)) {}

  void Connect() { reconnector_.Connect(); }
  // Asks the broker to save the buffers that only this worker has.
  void AnnounceLeaving();
  // Ends the lease, so that the broker need not wait for it, and calls `done` within a second.
  void Leave(std::function<void()> done);

 private:
  // Wraps a step of joining, so that a refusal starts again from a new connection.
  BrokerSession::Callback OrRetry(BrokerSession::Callback step);
  void OpenSession(rpc::Connection& connection);
  void LookUpName();
  void ClaimName(const v1::TransactionReply& found);
  void WaitForName();
  v1::SessionRequest LeaseRequest() const;
  void Announce(bool resumed);
  void Receive(const std::string& message);
  void Handle(const v1::SessionEvent& event);
  void Accept(const v1::Tuple& tuple);
  void OnJoined();
  void Retry(const absl::Status& why);
  // Runs `action` once after `delay`, replacing any action that is scheduled already.
  void Schedule(absl::Duration delay, std::function<void()> action);
  void Renew();

  const Options& options_;
  v1::Worker self_;
  Parts parts_;
  rpc::Reconnector reconnector_{parts_.loop,
                                {options_.brokers, options_.channel},
                                std::bind_front(&Membership::OpenSession, this)};
  BrokerSession::Broker broker_;
  uint64_t lease_ = 0;
  bool joined_ = false;
  bool leaving_ = false;
  std::optional<absl::Time> name_taken_since_;
  bool logged_failure_ = false;
  std::function<void()> scheduled_;
  rpc::Timer timer_{parts_.loop, [this] { std::exchange(scheduled_, nullptr)(); }};
};

}  // namespace encke::worker
