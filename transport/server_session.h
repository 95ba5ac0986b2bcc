// One caller's session with a node, on a thread of its own. Private to this folder.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/time/time.h"
#include "base/quota.h"
#include "transport/engine/link.h"
#include "transport/engine/poller.h"
#include "transport/store.h"

namespace encke::transport {

// Thread-safe. Destruction ends its transfer.
class ServerSession {
 public:
  // Rings `ended` once it is over. That, `store` and `transfers` outlive it.
  ServerSession(Store& store, const TransferAuthorizer& authorizer, Quota& transfers,
                absl::Duration timeout, EventFd wake, const EventFd& ended);
  ~ServerSession();

  // Takes the link, unless the visit is over.
  bool Admit(const Frame::Hello& hello, std::unique_ptr<Link>& link);
  // Nothing while it has work.
  std::optional<absl::Time> idle_since() const;
  // Makes it end soon, unless it has found work.
  bool DismissIfIdle();
  bool over() const;

 private:
  struct Arrival {
    Frame::Hello hello;
    std::unique_ptr<Link> link;
  };

  void Attend(Store& store, const TransferAuthorizer& authorizer, Quota& transfers,
              absl::Duration timeout);

  mutable std::mutex mutex_;
  // By path.
  std::map<uint32_t, Arrival> arrivals_;
  std::optional<absl::Time> idle_since_;
  bool over_ = false;
  EventFd wake_;
  const EventFd& ended_;
  std::jthread thread_;
};

}  // namespace encke::transport
