#include "worker/contexts/context_server.h"

#include "base/status.h"
#include "proto/failure.h"
#include "trust/crypto.h"

namespace encke::worker {

absl::Status ContextServer::Listen(transport::Server& server) {
  ENCKE_ASSIGN(listener_, transport::CommandListener::Start(
                              server, {.on_hello = std::bind_front(&ContextServer::OnHello, this),
                                       .on_tick = [this] { OnTick(); }}));
  return absl::OkStatus();
}

absl::Status ContextServer::CheckRoom(const v1::ReservationAssignment& reservation) const {
  const auto is_alike = [&](const ContextSession& session) {
    return !session.ended() && session.reservation().user() == reservation.user() &&
           session.reservation().device() == reservation.device();
  };
  return limits_.device_contexts.Check("your contexts on this device would come to",
                                       std::ranges::count_if(sessions_, is_alike) + 1,
                                       "close some, or share one between tasks");
}

void ContextServer::Add(std::shared_ptr<Task> task) {
  const auto& reservation = std::get<v1::ReservationAssignment>(task->assignment);
  const std::optional<DeviceRegistry::Entry> device = devices_.Find(reservation.device());
  const std::lock_guard lock(mutex_);
  const absl::Status room =
      device ? CheckRoom(reservation) : absl::NotFoundError("there is no such device");
  if (!device || !room.ok()) {
    return devices_.services().context.assignments.Report(
        *task, schema::FailedReport(v1::Failure::DEVICE, std::string(room.message())));
  }
  sessions_.emplace_back(ContextServices{devices_.services(), transfers_, total_bytes_},
                         device->queue, device->found, std::move(task));
  listener_->Retry();
}

bool ContextServer::OnHello(const v1::CommandHello& hello,
                            std::unique_ptr<transport::FrameSocket>& socket) {
  const std::string hash = trust::Sha256(hello.ticket());
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(sessions_, [&](ContextSession& session) {
    return trust::SameSecret(session.reservation().ticket_hash(), hash) && session.Attach(socket);
  });
}

void ContextServer::OnTick() {
  const std::lock_guard lock(mutex_);
  sessions_.remove_if(std::mem_fn(&ContextSession::ended));
  for (ContextSession& session : sessions_) session.SendHeartbeat();
}

}  // namespace encke::worker
