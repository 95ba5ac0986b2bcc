#include "worker/control/broker_session.h"

#include "base/clock.h"
#include "base/units.h"
#include "rpc/status.h"

namespace encke::worker {
namespace {

constexpr absl::Duration kWriteDelay = absl::Milliseconds(1);
constexpr uint64_t kMaxUnsentBytes = 256 * kKiB;

v1::SessionEvent NoBroker() {
  v1::SessionEvent event;
  *event.mutable_refusal() = rpc::ToRefusal(absl::UnavailableError("the broker is out of reach"));
  return event;
}

v1::SessionRequest RequestOf(v1::Transaction transaction) {
  v1::SessionRequest request;
  *request.mutable_transaction() = std::move(transaction);
  return request;
}

}  // namespace

void BrokerSession::Attach(std::shared_ptr<rpc::Stream> stream) {
  const std::lock_guard lock(mutex_);
  stream_ = std::move(stream);
}

void BrokerSession::Detach() {
  std::unique_lock lock(mutex_);
  stream_.reset();
  unsent_.Clear();
  joined_ = false;
  const auto callbacks = std::exchange(callbacks_, {});
  lock.unlock();
  for (const auto& [tag, callback] : callbacks) callback(NoBroker());
}

void BrokerSession::SetBroker(Broker broker) {
  std::unique_lock lock(mutex_);
  std::stop_source old(std::nostopstate);
  if (broker.store.node() != broker_.store.node()) old = std::exchange(store_replaced_, {});
  broker_ = std::move(broker);
  broker_.store_replaced = store_replaced_.get_token();
  joined_ = true;
  lock.unlock();
  old.request_stop();
}

BrokerSession::Broker BrokerSession::last_broker() const {
  const std::lock_guard lock(mutex_);
  return broker_;
}

std::optional<BrokerSession::Broker> BrokerSession::broker() const {
  const std::lock_guard lock(mutex_);
  return joined_ ? std::optional(broker_) : std::nullopt;
}

bool BrokerSession::mirrored() const {
  const std::lock_guard lock(mutex_);
  return broker_.mirrored;
}

bool BrokerSession::trusts_fabric() const {
  const std::lock_guard lock(mutex_);
  return broker_.store.trusted_fabric();
}

// Sends under the lock, or a report might arrive before its `copy` tuples or an earlier report.
void BrokerSession::Flush(std::unique_lock<std::mutex> /*lock*/) {
  if (stream_ && !unsent_.requests().empty()) stream_->SendBatched(unsent_);
  unsent_ = {};
  unsent_bytes_ = 0;
}

void BrokerSession::Send(v1::SessionRequest request) {
  std::unique_lock lock(mutex_);
  *unsent_.add_requests() = std::move(request);
  Flush(std::move(lock));
}

void BrokerSession::WriteSoon(v1::Transaction transaction) {
  std::unique_lock lock(mutex_);
  unsent_bytes_ += transaction.ByteSizeLong();
  *unsent_.add_requests() = RequestOf(std::move(transaction));
  if (!stream_ || unsent_bytes_ >= kMaxUnsentBytes) return Flush(std::move(lock));
  if (unsent_.requests_size() == 1) loop_.Post([this] { flush_timer_.Set(After(kWriteDelay)); });
}

void BrokerSession::Write(v1::Transaction transaction) { Send(RequestOf(std::move(transaction))); }

void BrokerSession::Ask(v1::SessionRequest request, Callback callback) {
  std::unique_lock lock(mutex_);
  if (!stream_) {
    lock.unlock();
    return callback(NoBroker());
  }
  request.set_tag(++last_tag_);
  callbacks_[request.tag()] = std::move(callback);
  *unsent_.add_requests() = std::move(request);
  Flush(std::move(lock));
}

void BrokerSession::Transact(v1::Transaction transaction, Callback callback) {
  Ask(RequestOf(std::move(transaction)), std::move(callback));
}

bool BrokerSession::Answer(const v1::SessionEvent& event) {
  std::unique_lock lock(mutex_);
  const auto waiting = callbacks_.extract(event.tag());
  lock.unlock();
  if (!waiting.empty()) waiting.mapped()(event);
  return !waiting.empty();
}

}  // namespace encke::worker
