#include "worker/contexts/context_session.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/saturating.h"
#include "base/status.h"
#include "proto/commands.h"
#include "proto/failure.h"
#include "proto/runtimes.h"
#include "proto/schema.h"
#include "trust/grants.h"

namespace encke::worker {
namespace {

constexpr absl::Duration kConnectTimeout = absl::Minutes(1);
// A client that is suspended for longer than this, with results unread, loses its reservation.
constexpr absl::Duration kSendTimeout = absl::Hours(1);
// How long a read waits for the worker's memory, and a failed context for its client to leave.
constexpr absl::Duration kFetchTimeout = absl::Seconds(30);
constexpr transport::FrameSocket::Bounds kBatchBounds = {.frame_bytes = schema::kMaxBatchBytes,
                                                         .frame_fields = 500'000,
                                                         .files = 2 * schema::kMaxFilesInBatch};

v1::Completion Failed(v1::Failure failure, uint32_t suspects = 0) {
  v1::Completion completion;
  *completion.mutable_failure() = std::move(failure);
  completion.set_suspects(suspects);
  return completion;
}

}  // namespace

ContextSession::ContextSession(const ContextServices& services, DeviceQueue& queue,
                               FoundDevice found, std::shared_ptr<Task> task)
    : services_(services),
      queue_(queue),
      found_(std::move(found)),
      task_(std::move(task)),
      reservation_(std::get<v1::ReservationAssignment>(task_->assignment)),
      thread_([this] { Run(); }) {}

bool ContextSession::Attach(std::unique_ptr<transport::FrameSocket>& socket) {
  if (attached_ || ended_ || task_->recalled()) return false;
  const std::lock_guard lock(socket_mutex_);
  socket_ = std::move(socket);
  socket_->set_bounds(kBatchBounds);
  attached_ = true;
  task_->Wake();
  return true;
}

void ContextSession::SendHeartbeat() {
  const std::unique_lock lock(socket_mutex_, std::try_to_lock);
  if (!lock || socket_ == nullptr) return;
  if (!socket_->has_unsent()) socket_->Queue(v1::Completion());
  // The session's own thread will meet the same error.
  socket_->Flush().IgnoreError();
}

void ContextSession::Run() {
  v1::Report report;
  {
    TransferStore::Area area(services_.transfers, reservation_.user());
    if (std::optional<v1::Failure> failure = Serve(area)) {
      const std::string& why = failure->message();
      if (!task_->recalled()) {
        LogLine("a context has lost its reservation: " + why.substr(0, why.find('\n')),
                {.job = reservation_.context(),
                 .user = reservation_.user(),
                 .device = reservation_.device()});
      }
      *report.mutable_failure() = *std::move(failure);
      // The client may still have to fetch what it read before the failure.
      const absl::Time deadline = After(kFetchTimeout);
      const std::lock_guard lock(socket_mutex_);
      for (v1::CommandBatch ignored; socket_ && Now() < deadline; socket_->files().clear()) {
        if (!socket_->Await(ignored, deadline, task_->recall().get_token()).ok()) break;
      }
    }
  }
  services_.total_bytes -= slicer_.bytes();
  ReportUsage();
  services_.devices.context.assignments.Report(*task_, report);
  {
    const std::lock_guard lock(socket_mutex_);
    socket_.reset();
  }
  ended_ = true;
}

std::optional<v1::Failure> ContextSession::Serve(TransferStore::Area& area) {
  if (!task_->Await([this] { return attached_.load(); }, After(kConnectTimeout)).ok()) {
    return schema::MakeFailure(v1::Failure::TRANSFER, "its client did not reach the worker");
  }
  v1::Completion welcome;
  welcome.set_buffer_prefix(area.prefix());
  *welcome.mutable_transfers() = trust::WithGrants(
      services_.devices.context.endpoint,
      {{.buffer = area.prefix(), .prefix = true, .get = true, .put = true, .release = true}});
  if (!Send(welcome)) return std::nullopt;
  ContextExecutor executor(services_.devices, queue_, found_, task_, meter_);
  if (std::optional<v1::Failure> failure = executor.Start()) {
    Send(Failed(*failure));
    return failure;
  }
  for (v1::CommandBatch batch; Receive(batch, executor);) {
    meter_.totals().set_checkpoints(batch.checkpoints());
    if (batch.commands_size() > schema::kMaxCommandsInBatch) return std::nullopt;
    for (int next = 0; next < batch.commands_size();) {
      const bool contended = queue_.shared().turns.contended();
      slicer_.Cut(batch, next, contended ? schema::kTurnSeconds : schema::kSliceSeconds, slice_);
      const v1::Completion completion = RunSlice(executor, area);
      // The client may then ask for another reservation, after which the broker takes no report.
      if (completion.has_failure()) ReportUsage();
      const bool sent = Send(completion);
      if (completion.has_failure()) return completion.failure();
      if (!sent) return std::nullopt;
      if (Now() >= meter_.next_report()) ReportUsage();
    }
  }
  if (!executor.MustGiveWay()) return std::nullopt;
  v1::Failure failure = schema::MakeFailure(v1::Failure::RECALLED, "others need the device");
  Send(Failed(failure));
  return failure;
}

bool ContextSession::Send(const v1::Completion& completion) {
  const std::lock_guard lock(socket_mutex_);
  const auto on_recall = task_->OnRecall([this] { socket_->Interrupt(); });
  socket_->Queue(completion);
  return socket_->AwaitFlushed(After(kSendTimeout)).ok();
}

bool ContextSession::Receive(v1::CommandBatch& batch, const ContextExecutor& executor) {
  const std::lock_guard lock(socket_mutex_);
  while (!executor.MustGiveWay()) {
    // The broker ends this wait if the client has gone.
    absl::Time deadline = meter_.next_report();
    if (executor.holds_device()) deadline = std::min(deadline, After(absl::Seconds(1)));
    const absl::Status status = socket_->Await(batch, deadline, task_->recall().get_token());
    if (!absl::IsDeadlineExceeded(status)) return status.ok();
    if (Now() >= meter_.next_report()) ReportUsage();
  }
  return false;
}

v1::Completion ContextSession::RunSlice(ContextExecutor& executor, TransferStore::Area& area) {
  auto& commands = *slice_.mutable_commands()->mutable_commands();
  Attachments attachments;
  absl::Status refused;
  int admitted = 0;
  for (; admitted < commands.size(); ++admitted) {
    refused = Admit(commands[admitted], admitted, area, attachments);
    if (!refused.ok()) break;
  }
  commands.DeleteSubrange(admitted, commands.size() - admitted);
  v1::Completion completion;
  if (admitted > 0) {
    completion = executor.Run(slice_, attachments.files,
                              SaturatingAdd(slicer_.bytes(), attachments.temporary_bytes));
  }
  slicer_.NoteTimes(slice_, completion, [this](const v1::Command::Launch& launch, double seconds) {
    meter_.NoteLaunch(launch, seconds);
  });
  for (auto& [position, name, region] : attachments.reads) {
    if (position < completion.commands()) refused.Update(area.Offer(name, std::move(region)));
  }
  if (refused.ok() || completion.has_failure()) return completion;
  *completion.mutable_failure() =
      schema::MakeFailure(v1::Failure::LAUNCH, std::string(refused.message()));
  completion.set_suspects(1);
  return completion;
}

absl::Status ContextSession::Admit(v1::Command& command, uint32_t position,
                                   TransferStore::Area& area, Attachments& attachments) {
  const uint64_t before = slicer_.bytes();
  ENCKE_TRY(slicer_.Account(command));
  attachments.temporary_bytes = SaturatingAdd(attachments.temporary_bytes, TemporaryBytes(command));
  const uint64_t total_bytes =
      SaturatingAdd(services_.total_bytes += slicer_.bytes() - before, attachments.temporary_bytes);
  const v1::Device& device = found_.device;
  const uint64_t room_bytes = schema::RoomForContexts(device);
  if ((command.has_allocate() || TemporaryBytes(command) > 0) && total_bytes > room_bytes) {
    return Invalid("the worker's contexts would need ", FormatBytes(total_bytes - room_bytes),
                   " more than its ", FormatBytes(room_bytes),
                   "; use smaller arrays, or raise its --buffer-memory");
  }
  for (size_t files = FilesOf(command); files > 0; --files) ENCKE_TRY(TakeFile(attachments));
  if (!command.write().has_buffer() && !command.read().has_buffer()) return absl::OkStatus();

  v1::Command::Move& move =
      command.has_write() ? *command.mutable_write() : *command.mutable_read();
  const uint64_t size_bytes = move.range().size_bytes();
  if (size_bytes == 0 || size_bytes > slicer_.bytes() ||
      attachments.files.size() >= schema::kMaxFilesInBatch) {
    return Invalid("a move is empty or larger than the context, or its batch has too many");
  }
  absl::StatusOr<TransferStore::RegionPtr> region;
  if (command.has_write()) {
    region = area.Take(move.buffer());
    if (*region == nullptr || (*region)->bytes().size() != size_bytes) {
      return Invalid("the bytes of a write have not arrived");
    }
  } else {
    const auto allocated = [&] {
      return !absl::IsUnavailable((region = area.Allocate(size_bytes)).status());
    };
    ENCKE_TRY(
        Annotate(services_.devices.context.notifier.Await(*task_, allocated, After(kFetchTimeout)),
                 "waiting for the worker's --buffer-memory"));
    ENCKE_TRY(region.status());
    attachments.reads.emplace_back(position, move.buffer(), *region);
  }
  attachments.files.push_back(attachments.regions.emplace_back(*std::move(region))->fd());
  move.set_file(true);
  return absl::OkStatus();
}

absl::Status ContextSession::TakeFile(Attachments& attachments) {
  const std::lock_guard lock(socket_mutex_);
  std::deque<Fd>& files = socket_->files();
  // Any other kind of descriptor would be a way out of the sandbox.
  const int seals = files.empty() ? -1 : fcntl(files.front().get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || (seals & F_SEAL_GROW) == 0 ||
      attachments.files.size() >= schema::kMaxFilesInBatch) {
    return Invalid("a command lacks its sealed memory file, or its batch has too many");
  }
  attachments.files.push_back(attachments.received.emplace_back(std::move(files.front())).get());
  files.pop_front();
  return absl::OkStatus();
}

void ContextSession::ReportUsage() {
  meter_.totals().set_bytes(slicer_.bytes());
  const v1::ContextUsage usage = meter_.Report();
  BrokerSession& session = services_.devices.context.session;
  // The counts are totals, so the next report makes up for one that is not sent.
  if (task_->recalled() || !session.broker()) return;
  v1::Transaction transaction = task_->WhileAssigned();
  schema::AddPut(transaction, schema::kContextUsage, task_->key, usage).set_lease(task_->lease);
  session.Write(std::move(transaction));
}

}  // namespace encke::worker
