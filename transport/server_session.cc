#include "transport/server_session.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "transport/engine/responder.h"

namespace encke::transport {

ServerSession::ServerSession(Store& store, const TransferAuthorizer& authorizer, Quota& transfers,
                             absl::Duration timeout, EventFd wake, const EventFd& ended)
    : wake_(std::move(wake)),
      ended_(ended),
      thread_([this, &store, authorizer, &transfers, timeout] {
        Attend(store, authorizer, transfers, timeout);
      }) {}

ServerSession::~ServerSession() {
  const std::lock_guard lock(mutex_);
  over_ = true;
  wake_.Ring();
}

bool ServerSession::Admit(const Frame::Hello& hello, std::unique_ptr<Link>& link) {
  const std::lock_guard lock(mutex_);
  if (over_) return false;
  Arrival& arrival = arrivals_[hello.path()];
  if (hello.epoch() >= arrival.hello.epoch()) arrival = {hello, std::move(link)};
  idle_since_.reset();
  wake_.Ring();
  return true;
}

std::optional<absl::Time> ServerSession::idle_since() const {
  const std::lock_guard lock(mutex_);
  return idle_since_;
}

bool ServerSession::DismissIfIdle() {
  const std::lock_guard lock(mutex_);
  over_ |= idle_since_.has_value();
  return over_;
}

bool ServerSession::over() const {
  const std::lock_guard lock(mutex_);
  return over_;
}

void ServerSession::Attend(Store& store, const TransferAuthorizer& authorizer, Quota& transfers,
                           absl::Duration timeout) {
  Quota::Charge transfer;
  const TransferAuthorizer admit = [&](const Frame::Request& request) -> absl::Status {
    transfer.reset();
    ENCKE_TRY(authorizer(request));
    if (!request.grant().metered()) return absl::OkStatus();
    // Such a grant names its user's prefix.
    ENCKE_ASSIGN(transfer, transfers.Take(request.grant().buffer(), 1));
    return absl::OkStatus();
  };
  Responder responder(store, {.timeout = timeout, .log = [](const auto& line) { LogLine(line); }},
                      Now(), admit);
  Poller poller;
  std::unique_lock lock(mutex_);
  while (!over_) {
    std::map<uint32_t, Arrival> arrivals = std::exchange(arrivals_, {});
    idle_since_.reset();
    lock.unlock();
    for (auto& [path, arrival] : arrivals) {
      responder.Join(arrival.hello, std::move(arrival.link), Now());
    }
    const absl::Time next = responder.Turn(Now());
    if (responder.idle()) transfer.reset();
    lock.lock();
    over_ |= responder.over();
    if (over_) break;
    if (responder.idle() && arrivals_.empty()) idle_since_ = Now();
    lock.unlock();
    responder.Watch(poller);
    wake_.Watch(poller);
    poller.Wait(next);
    wake_.Answer();
    lock.lock();
  }
  ended_.Ring();
}

}  // namespace encke::transport
