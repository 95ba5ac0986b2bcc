// Gets one context its reservations from the broker, and a connection to each one's worker.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "client/internal/contexts/async_result.h"
#include "client/internal/store_access.h"
#include "transport/command_listener.h"

namespace encke::client {

// For its owner's thread, which `wake` calls whenever Refresh may have news. It outlasts losses of
// the broker, by asking again for as long as it lives.
class ReservationClient {
 public:
  // `request` has what stays the same in every epoch.
  ReservationClient(BrokerConnection& broker, StoreAccess& store, v1::ReserveRequest request,
                    std::function<void()> wake);
  ReservationClient(const ReservationClient&) = delete;
  ReservationClient& operator=(const ReservationClient&) = delete;
  ~ReservationClient();

  // Change it before the next two calls. `kernels` are those that its needs name.
  v1::ReserveRequest& request() { return request_; }
  const v1::ReserveRequest& request() const { return request_; }
  void AskForNextEpoch(std::vector<Kernel> kernels);
  void AskForRevision(std::vector<Kernel> kernels);
  // Tells the broker, and ends the reservation. The next epoch opens the context again.
  void Close(const std::optional<v1::Failure>& failure);

  // Updates what the methods below return.
  void Refresh();
  // What the broker has last said of this epoch.
  const v1::Reservation& reservation() const { return reservation_; }
  // UNAVAILABLE while no broker answers. After any other error, no more news comes.
  const absl::Status& broker_status() const { return broker_status_; }
  bool closing() const { return closing_; }
  // The outcome of dialing this epoch's worker, once.
  std::optional<absl::StatusOr<transport::CommandConnection>> TakeConnection();

 private:
  class Call;

  BrokerConnection& broker_;
  StoreAccess& store_;
  const std::function<void()> wake_;
  v1::ReserveRequest request_;
  std::string ticket_;
  std::shared_ptr<Call> call_;
  v1::Reservation reservation_;
  absl::Status broker_status_;
  bool dialed_ = false;
  std::optional<AsyncResult<absl::StatusOr<transport::CommandConnection>>> dialing_;
  // Set by the broker's thread once it has answered the latest Close.
  std::shared_ptr<std::atomic<bool>> closed_;
  bool closing_ = false;
};

}  // namespace encke::client
