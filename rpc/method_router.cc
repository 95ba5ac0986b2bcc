#include "rpc/method_router.h"

#include <google/protobuf/descriptor.h>

namespace encke::rpc {

std::vector<std::string> MethodsOf(const std::string& service) {
  const auto* found =
      google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(service);
  std::vector<std::string> names(found->method_count());
  for (int i = 0; i < found->method_count(); ++i) names[i] = found->method(i)->full_name();
  return names;
}

void MethodRouter::AddService(const std::string& service, Methods& methods) {
  for (const std::string& name : MethodsOf(service)) {
    methods.emplace(name, [this, name](const auto& stream) { return Accept(name, stream); });
  }
}

void MethodRouter::Disconnect(const absl::Status& why) {
  refusal_ = why;
  methods_.clear();
  for (const auto& [number, call] : std::exchange(calls_, {})) call.stream->Abort(why);
}

Stream::Handlers MethodRouter::Accept(const std::string& method,
                                      const std::shared_ptr<Stream>& stream) {
  const auto acceptor = methods_.find(method);
  if (acceptor == methods_.end()) {
    stream->Finish(refusal_);
    return {};
  }
  const uint64_t number = ++last_number_;
  calls_[number] = {stream, acceptor->second(stream)};
  const auto forward = [this, number](auto Stream::Handlers::*handler, const auto&... arguments) {
    const auto call = calls_.find(number);
    if (call != calls_.end() && call->second.handlers.*handler) {
      (call->second.handlers.*handler)(arguments...);
    }
  };
  return {.on_message = std::bind_front(forward, &Stream::Handlers::on_message),
          .on_close =
              [this, number, forward](const absl::Status& status) {
                forward(&Stream::Handlers::on_close, status);
                calls_.erase(number);
              },
          .on_half_close = std::bind_front(forward, &Stream::Handlers::on_half_close)};
}

}  // namespace encke::rpc
