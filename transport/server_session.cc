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
        Run(store, authorizer, transfers, timeout);
      }) {}

ServerSession::~ServerSession() {
  const std::lock_guard lock(mutex_);
  finished_ = true;
  wake_.Signal();
}

bool ServerSession::AddLink(const Frame::Hello& hello, std::unique_ptr<Link>& link) {
  const std::lock_guard lock(mutex_);
  if (finished_) return false;
  NewLink& added = new_links_[hello.path()];
  if (hello.epoch() >= added.hello.epoch()) added = {hello, std::move(link)};
  idle_since_.reset();
  wake_.Signal();
  return true;
}

std::optional<absl::Time> ServerSession::idle_since() const {
  const std::lock_guard lock(mutex_);
  return idle_since_;
}

bool ServerSession::FinishIfIdle() {
  const std::lock_guard lock(mutex_);
  finished_ |= idle_since_.has_value();
  return finished_;
}

bool ServerSession::finished() const {
  const std::lock_guard lock(mutex_);
  return finished_;
}

void ServerSession::Run(Store& store, const TransferAuthorizer& authorizer, Quota& transfers,
                        absl::Duration timeout) {
  Quota::Charge charge;
  const TransferAuthorizer authorize = [&](const Frame::Request& request) -> absl::Status {
    charge.reset();
    ENCKE_TRY(authorizer(request));
    if (!request.grant().metered()) return absl::OkStatus();
    // A metered grant's `buffer` is its user's prefix, and so identifies the user.
    ENCKE_ASSIGN(charge, transfers.Take(request.grant().buffer(), 1));
    return absl::OkStatus();
  };
  Responder responder(store, {.timeout = timeout, .log = [](const auto& line) { LogLine(line); }},
                      Now(), authorize);
  Poller poller;
  std::unique_lock lock(mutex_);
  while (!finished_) {
    std::map<uint32_t, NewLink> new_links = std::exchange(new_links_, {});
    idle_since_.reset();
    lock.unlock();
    for (auto& [path, added] : new_links) {
      responder.AddLink(added.hello, std::move(added.link), Now());
    }
    const absl::Time next = responder.Step(Now());
    if (responder.idle()) charge.reset();
    lock.lock();
    finished_ |= responder.finished();
    if (finished_) break;
    if (responder.idle() && new_links_.empty()) idle_since_ = Now();
    lock.unlock();
    responder.Watch(poller);
    wake_.Watch(poller);
    poller.Wait(next);
    wake_.Consume();
    lock.lock();
  }
  ended_.Signal();
}

}  // namespace encke::transport
