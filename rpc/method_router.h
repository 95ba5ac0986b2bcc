#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "rpc/server.h"

namespace encke::rpc {

// Lets one server have its calls handled by one party after another. Used on the loop's thread,
// outside any handler.
class MethodRouter {
 public:
  // Calls are refused with `why` until the first Connect.
  explicit MethodRouter(absl::Status why) : why_(std::move(why)) {}

  // Every method of the service with this full name that `methods` lacks.
  void AddService(const std::string& service, Methods& methods);

  // For the calls that come from now on.
  void Connect(Methods methods) { methods_ = std::move(methods); }
  // Ends the open calls, drops their unsent answers and calls none of their handlers again.
  void Disconnect(const absl::Status& why);

 private:
  struct Line {
    std::shared_ptr<Stream> stream;
    Stream::Handlers handlers;
  };

  Stream::Handlers Accept(const std::string& method, const std::shared_ptr<Stream>& stream);

  absl::Status why_;
  Methods methods_;
  std::map<uint64_t, Line> lines_;
  uint64_t last_line_ = 0;
};

// The full names of a service's methods.
std::vector<std::string> MethodsOf(const std::string& service);

}  // namespace encke::rpc
