#include "worker/session.h"

#include "rpc/status.h"

namespace encke::worker {
namespace {

v1::SessionEvent NoBroker() {
  v1::SessionEvent event;
  *event.mutable_refusal() = rpc::ToRefusal(absl::UnavailableError("the broker is out of reach"));
  return event;
}

void SendOn(rpc::Stream& stream, v1::SessionRequest request) {
  v1::SessionRequests batch;
  *batch.add_requests() = std::move(request);
  stream.SendBatched(batch);
}

v1::SessionRequest RequestOf(v1::Transaction transaction) {
  v1::SessionRequest request;
  *request.mutable_transaction() = std::move(transaction);
  return request;
}

}  // namespace

void Session::Attach(std::shared_ptr<rpc::Stream> stream) {
  const std::lock_guard lock(mutex_);
  stream_ = std::move(stream);
}

void Session::Detach() {
  std::unique_lock lock(mutex_);
  stream_.reset();
  broker_.reset();
  const auto callbacks = std::exchange(callbacks_, {});
  lock.unlock();
  for (const auto& [tag, callback] : callbacks) callback(NoBroker());
}

void Session::SetBroker(Broker broker) {
  const std::lock_guard lock(mutex_);
  broker_ = std::move(broker);
}

std::optional<Session::Broker> Session::broker() const {
  const std::lock_guard lock(mutex_);
  return broker_;
}

void Session::Send(v1::SessionRequest request) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<rpc::Stream> stream = stream_;
  lock.unlock();
  if (stream) SendOn(*stream, std::move(request));
}

void Session::Write(v1::Transaction transaction) { Send(RequestOf(std::move(transaction))); }

void Session::Ask(v1::SessionRequest request, Callback callback) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<rpc::Stream> stream = stream_;
  if (!stream) {
    lock.unlock();
    return callback(NoBroker());
  }
  request.set_tag(++last_tag_);
  callbacks_[request.tag()] = std::move(callback);
  lock.unlock();
  SendOn(*stream, std::move(request));
}

void Session::Transact(v1::Transaction transaction, Callback callback) {
  Ask(RequestOf(std::move(transaction)), std::move(callback));
}

bool Session::Answer(const v1::SessionEvent& event) {
  std::unique_lock lock(mutex_);
  const auto waiting = callbacks_.extract(event.tag());
  lock.unlock();
  if (!waiting.empty()) waiting.mapped()(event);
  return !waiting.empty();
}

}  // namespace encke::worker
