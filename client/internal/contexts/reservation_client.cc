#include "client/internal/contexts/reservation_client.h"

#include "base/ids.h"
#include "trust/crypto.h"

namespace encke::client {
namespace {

constexpr absl::Duration kAskAgainAfter = absl::Milliseconds(250);
constexpr absl::Duration kCloseTimeout = absl::Seconds(5);

}  // namespace

// One request to the broker, made again as often as need be. Thread-safe.
class ReservationClient::Call : public std::enable_shared_from_this<Call> {
 public:
  Call(BrokerConnection& broker, v1::ReserveRequest request, std::vector<Kernel> kernels,
       std::function<void()> wake)
      : broker_(broker),
        request_(std::make_shared<v1::ReserveRequest>(std::move(request))),
        kernels_(std::move(kernels)),
        wake_(std::move(wake)) {}

  void Start() {
    const std::lock_guard lock(mutex_);
    if (cancelled_) return;
    number_ = broker_.Start({.method = "Reserve",
                             .request = request_,
                             .timeout = absl::InfiniteDuration(),
                             .idempotent = false,
                             .on_message = std::bind_front(&Call::OnMessage, shared_from_this()),
                             .on_close = std::bind_front(&Call::OnClose, shared_from_this())});
  }

  void Cancel() {
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
    broker_.Cancel(number_);
  }

  void TakeNews(v1::Reservation& reservation, absl::Status& status) {
    if (!has_news_.exchange(false)) return;
    const std::lock_guard lock(mutex_);
    if (latest_) reservation = *std::exchange(latest_, std::nullopt);
    status = status_;
  }

 private:
  void Publish(const absl::Status& status, std::optional<v1::Reservation> reservation = {}) {
    const std::lock_guard lock(mutex_);
    status_ = status;
    if (reservation) latest_ = std::move(reservation);
    has_news_ = true;
    wake_();
  }

  void OnMessage(const std::string& bytes) {
    v1::Reservation reservation;
    if (!reservation.ParseFromString(bytes)) {
      return Publish(absl::InternalError("cannot read the broker's answer"));
    }
    prepared_again_ = false;
    Publish(absl::OkStatus(), std::move(reservation));
  }

  void OnClose(const absl::Status& status) {
    if (status.ok()) return;
    if (absl::IsNotFound(status) && !kernels_.empty() && !std::exchange(prepared_again_, true)) {
      return Prepare(0);
    }
    Publish(status);
    if (!absl::IsUnavailable(status)) return;
    prepared_again_ = false;
    broker_.RunAfter(kAskAgainAfter, std::bind_front(&Call::Start, shared_from_this()));
  }

  // The broker forgets a kernel that nothing has used for a while.
  void Prepare(size_t position) {
    if (position == kernels_.size()) return Start();
    broker_.Start({.method = "Prepare",
                   .request = std::make_shared<v1::KernelSource>(kernels_[position].source()),
                   .on_message = [](const std::string&) {},
                   .on_close =
                       [call = shared_from_this(), position](const absl::Status& status) {
                         status.ok() ? call->Prepare(position + 1) : call->OnClose(status);
                       }});
  }

  BrokerConnection& broker_;
  const std::shared_ptr<const v1::ReserveRequest> request_;
  const std::vector<Kernel> kernels_;
  const std::function<void()> wake_;
  // Only for the broker's thread.
  bool prepared_again_ = false;
  std::atomic<bool> has_news_ = false;
  std::mutex mutex_;
  uint64_t number_ = 0;
  bool cancelled_ = false;
  std::optional<v1::Reservation> latest_;
  absl::Status status_;
};

ReservationClient::ReservationClient(BrokerConnection& broker, StoreAccess& store,
                                     v1::ReserveRequest request, std::function<void()> wake)
    : broker_(broker), store_(store), wake_(std::move(wake)), request_(std::move(request)) {
  request_.set_holder(RandomId());
}

ReservationClient::~ReservationClient() {
  if (call_) call_->Cancel();
}

void ReservationClient::AskForNextEpoch(std::vector<Kernel> kernels) {
  ticket_ = trust::RandomSecret();
  request_.set_epoch(request_.epoch() + 1);
  request_.set_ticket_hash(trust::Sha256(ticket_));
  reservation_.Clear();
  dialing_.reset();
  dialed_ = false;
  AskForRevision(std::move(kernels));
}

void ReservationClient::AskForRevision(std::vector<Kernel> kernels) {
  if (call_) call_->Cancel();
  broker_status_ = absl::OkStatus();
  call_ = std::make_shared<Call>(broker_, request_, std::move(kernels), wake_);
  call_->Start();
}

void ReservationClient::Close(const std::optional<v1::Failure>& failure) {
  if (!call_) return;
  std::exchange(call_, nullptr)->Cancel();
  reservation_.Clear();
  broker_status_ = absl::OkStatus();
  dialing_.reset();
  const auto request = std::make_shared<v1::CloseContextRequest>();
  request->set_id(request_.id());
  request->set_holder(request_.holder());
  request->set_epoch(request_.epoch());
  if (failure) *request->mutable_failure() = *failure;
  closed_ = std::make_shared<std::atomic<bool>>(false);
  closing_ = true;
  // If this is lost, the broker closes the context a little later.
  broker_.Start({.method = "CloseContext",
                 .request = request,
                 .timeout = kCloseTimeout,
                 .idempotent = false,
                 .on_message = [](const std::string&) {},
                 .on_close =
                     [closed = closed_, wake = wake_](const absl::Status&) {
                       *closed = true;
                       wake();
                     }});
}

void ReservationClient::Refresh() {
  closing_ = closing_ && !*closed_;
  if (!call_) return;
  call_->TakeNews(reservation_, broker_status_);
  if (dialed_ || reservation_.device().empty() || reservation_.has_ended()) return;
  dialed_ = true;
  dialing_.emplace(
      [worker = reservation_.worker(), ticket = ticket_, options = store_.MakePeerOptions()](
          const std::stop_token& stop) { return DialCommands(worker, ticket, options, stop); },
      wake_);
}

std::optional<absl::StatusOr<transport::CommandConnection>> ReservationClient::TakeConnection() {
  if (!dialing_ || dialing_->result() == nullptr) return std::nullopt;
  absl::StatusOr<transport::CommandConnection> connection = std::move(*dialing_->result());
  dialing_.reset();
  return connection;
}

}  // namespace encke::client
