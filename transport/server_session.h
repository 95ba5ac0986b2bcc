// Runs a Responder for one caller's links, on a thread of its own. Private to transport/.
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
  // Signals `ended` when it finishes. `store`, `transfers` and `ended` outlive the session.
  ServerSession(Store& store, const TransferAuthorizer& authorizer, Quota& transfers,
                absl::Duration timeout, EventFd wake, const EventFd& ended);
  ~ServerSession();

  // Takes the link and returns true, unless the session has finished.
  bool AddLink(const Frame::Hello& hello, std::unique_ptr<Link>& link);
  // Returns nullopt while the session is busy.
  std::optional<absl::Time> idle_since() const;
  // Marks an idle session as finished. Returns false if the session has become busy.
  bool FinishIfIdle();
  bool finished() const;

 private:
  struct NewLink {
    Frame::Hello hello;
    std::unique_ptr<Link> link;
  };

  void Run(Store& store, const TransferAuthorizer& authorizer, Quota& transfers,
           absl::Duration timeout);

  mutable std::mutex mutex_;
  std::map<uint32_t, NewLink> new_links_;
  std::optional<absl::Time> idle_since_;
  bool finished_ = false;
  EventFd wake_;
  const EventFd& ended_;
  std::jthread thread_;
};

}  // namespace encke::transport
