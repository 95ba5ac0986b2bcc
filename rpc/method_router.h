#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "rpc/server.h"

namespace encke::rpc {

// Lets a running server switch between sets of handlers, as when a follower becomes the leader.
// Used on the loop's thread, outside any handler.
class MethodRouter {
 public:
  // Calls are refused with `why` until the first Connect.
  explicit MethodRouter(absl::Status why) : refusal_(std::move(why)) {}

  // Adds to `methods` a routed entry for each method that it lacks of `service` (a full name).
  void AddService(const std::string& service, Methods& methods);

  // New calls go to `methods` from now on.
  void Connect(Methods methods) { methods_ = std::move(methods); }
  // Ends the open calls, drops their unsent answers and calls none of their handlers again.
  void Disconnect(const absl::Status& why);

 private:
  struct OpenCall {
    std::shared_ptr<Stream> stream;
    Stream::Handlers handlers;
  };

  Stream::Handlers Accept(const std::string& method, const std::shared_ptr<Stream>& stream);

  absl::Status refusal_;
  Methods methods_;
  std::map<uint64_t, OpenCall> calls_;
  uint64_t last_number_ = 0;
};

// The full names of a service's methods.
std::vector<std::string> MethodsOf(const std::string& service);

}  // namespace encke::rpc
