#include "client/internal/contexts/command_link.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "proto/commands.h"
#include "proto/failure.h"

namespace encke::client {
namespace {

// A busy worker sends a heartbeat each second.
constexpr absl::Duration kSilenceTimeout = absl::Seconds(10);
// A batch is ended at these sizes. One more command still leaves it within the worker's limits.
constexpr uint64_t kFullBatchBytes = 1 * kMiB;
constexpr size_t kFullBatchFiles = 16;
// These bound what has been sent and is not finished.
constexpr uint64_t kMaxSentBytes = 256 * kMiB;
constexpr size_t kMaxLargeMoves = 32;

}  // namespace

CommandLink::CommandLink(transport::CommandConnection connection, Parts parts)
    : parts_(std::move(parts)),
      socket_(std::move(connection.socket)),
      welcome_(std::move(connection.welcome)),
      last_heard_(Now()) {}

CommandLink::~CommandLink() {
  for (size_t i = completed_; i < commands_.size(); ++i) {
    for (const HostBytesPtr& file : commands_[i].files) file->Abandon();
  }
  if (failure_ || !commands_.empty()) return;
  socket_->Queue(batch_);
  socket_->Flush().IgnoreError();
}

bool CommandLink::HasRoom() const {
  return !failure_ && !upload_ && sent_bytes_ < kMaxSentBytes && large_moves_ < kMaxLargeMoves;
}

void CommandLink::Append(std::string encoded, Command command, uint64_t inline_bytes) {
  if (completed_ == commands_.size()) last_heard_ = Now();
  command.sent_bytes += encoded.size();
  sent_bytes_ += command.sent_bytes;
  large_moves_ += command.is_large ? 1 : 0;
  batch_bytes_ += encoded.size() + inline_bytes;
  for (const HostBytesPtr& file : command.files) batch_files_.push_back(file->fd());
  commands_.push_back(std::move(command));
  // As an unknown field, the command is sent without being parsed again.
  *v1::CommandBatch::GetReflection()->MutableUnknownFields(&batch_)->AddLengthDelimited(
      v1::CommandBatch::kCommandsFieldNumber) = std::move(encoded);
  if (++batch_commands_ == schema::kMaxCommandsInBatch || batch_bytes_ >= kFullBatchBytes ||
      batch_files_.size() >= kFullBatchFiles) {
    EndBatch();
  }
}

void CommandLink::Add(std::string encoded, bool is_launch) {
  Append(std::move(encoded), {.is_launch = is_launch});
}

void CommandLink::AddLaunch(Launch launch) {
  Command command{
      .is_launch = true, .data_count = launch.data_count, .is_large = !launch.files.empty()};
  for (const HostBytesPtr& file : launch.files) command.sent_bytes += file->bytes().size();
  command.files = std::move(launch.files);
  Append(std::move(launch.encoded), std::move(command), launch.data_bytes);
}

void CommandLink::AppendMove(const Range& range, bool is_write, Command command,
                             const std::string& buffer) {
  v1::Command message;
  v1::Command::Move& move = is_write ? *message.mutable_write() : *message.mutable_read();
  range.CopyTo(*move.mutable_range());
  buffer.empty() ? move.set_file(true) : move.set_buffer(buffer);
  command.is_large = true;
  if (is_write) command.sent_bytes = range.size_bytes;
  Append(message.SerializeAsString(), std::move(command));
}

void CommandLink::Write(const Range& range, HostBytesPtr bytes) {
  if (range.size_bytes <= kMaxInlineMoveBytes) {
    v1::Command message;
    range.CopyTo(*message.mutable_write()->mutable_range());
    message.mutable_write()->set_data(bytes->bytes().data(), range.size_bytes);
    return Append(message.SerializeAsString(), {});
  }
  if (!is_local()) {
    uploading_ = {range, absl::StrCat(welcome_.buffer_prefix(), ++buffers_named_)};
    return StartTransfer(upload_, [bytes, name = uploading_.second](transport::Peer& peer) {
      return peer.Put(name, std::span<const char>(bytes->bytes())).status();
    });
  }
  if (bytes->fd() < 0) {
    const absl::StatusOr<HostBytesPtr> file = parts_.memory.AllocateInFile(range.size_bytes);
    if (!file.ok()) return Break(v1::Failure::TRANSFER, file.status());
    CopyBytesTo(bytes->bytes(), (*file)->bytes().data());
    bytes = *file;
  }
  AppendMove(range, /*is_write=*/true, {.files = {std::move(bytes)}}, "");
}

void CommandLink::Read(const Range& range) {
  Command command{.read_bytes = range.size_bytes};
  if (range.size_bytes <= kMaxInlineMoveBytes) {
    v1::Command message;
    range.CopyTo(*message.mutable_read()->mutable_range());
    message.mutable_read()->set_data("");
    command.data_count = 1;
    return Append(message.SerializeAsString(), std::move(command), range.size_bytes);
  }
  const absl::StatusOr<HostBytesPtr> bytes = is_local()
                                                 ? parts_.memory.AllocateInFile(range.size_bytes)
                                                 : parts_.memory.Allocate(range.size_bytes);
  if (!bytes.ok()) return Break(v1::Failure::TRANSFER, bytes.status());
  command.result.large = *bytes;
  std::string buffer;
  if (is_local()) {
    command.files = {*bytes};
  } else {
    command.buffer = buffer = absl::StrCat(welcome_.buffer_prefix(), ++buffers_named_);
  }
  AppendMove(range, /*is_write=*/false, std::move(command), buffer);
}

void CommandLink::EndBatch() {
  if (batch_commands_ == 0) return;
  socket_->Queue(batch_, std::exchange(batch_files_, {}));
  v1::CommandBatch::GetReflection()->MutableUnknownFields(&batch_)->Clear();
  batch_commands_ = 0;
  batch_bytes_ = 0;
}

void CommandLink::SetSingleStep(bool single_step) {
  if (single_step == batch_.single_step()) return;
  EndBatch();
  batch_.set_single_step(single_step);
}

void CommandLink::Send() {
  EndBatch();
  if (failure_ || !socket_->has_unsent()) return;
  // If this fails, the worker may have said why, and Receive will tell.
  socket_->Flush().IgnoreError();
}

void CommandLink::Receive() {
  v1::Completion completion;
  while (!failure_) {
    const absl::StatusOr<bool> received = socket_->Receive(completion);
    if (!received.ok()) {
      Break(v1::Failure::WORKER_LOST, Annotate(received.status(), "its worker was lost"));
    } else if (*received) {
      last_heard_ = Now();
      Complete(completion);
    } else {
      break;
    }
  }
  if (Now() >= due()) {
    Break(v1::Failure::WORKER_LOST, absl::UnavailableError("its worker stopped answering"));
  }
  AdvanceTransfers();
}

void CommandLink::Complete(v1::Completion& completion) {
  const auto malformed = [this] {
    Break(v1::Failure::DEVICE,
          absl::DataLossError("its worker's answer does not fit its commands"));
  };
  if (completion.commands() > commands_.size() - completed_ - batch_commands_) return malformed();
  const bool printed = !completion.printed().empty();
  int next_data = 0;
  int next_launch = 0;
  for (uint32_t left = completion.commands(); left > 0; --left) {
    Command& command = commands_[completed_];
    CommandResult& result = command.result;
    if (command.data_count > completion.data_size() - next_data) return malformed();
    for (int i = 0; i < command.data_count; ++i) {
      result.data.push_back(std::move(*completion.mutable_data(next_data++)));
    }
    if (command.read_bytes > 0 && result.read().size() != command.read_bytes) return malformed();
    if (command.is_launch) {
      if (next_launch >= std::min(completion.launch_starts_size(), completion.launch_ends_size())) {
        return malformed();
      }
      result.start_ns = completion.launch_starts(next_launch);
      result.end_ns = std::max(result.start_ns, completion.launch_ends(next_launch++));
      result.slice_printed = printed;
      result.printed = std::exchange(*completion.mutable_printed(), {});
    }
    result.seen = last_heard_;
    command.files.clear();
    ++completed_;
  }
  if (completion.has_failure()) failure_ = std::move(completion);
}

void CommandLink::StartTransfer(Transfer& transfer,
                                std::function<absl::Status(transport::Peer&)> use) {
  const auto work = [this, use = std::move(use)](const std::stop_token& stop) {
    transport::TransferClient client = parts_.store.MakeTransferClient();
    const std::stop_callback on_stop(stop, [&] { client.Interrupt(); });
    return client.WithPeer(welcome_.transfers(), use);
  };
  transfer.emplace(work, parts_.wake);
}

void CommandLink::AdvanceTransfers() {
  if (upload_ && upload_->result() != nullptr) {
    const absl::Status status = *upload_->result();
    upload_.reset();
    if (!status.ok()) return Break(v1::Failure::TRANSFER, Annotate(status, "cannot send an array"));
    if (!failure_) AppendMove(uploading_.first, /*is_write=*/true, {}, uploading_.second);
  }
  if (large_moves_ == 0) return;
  const auto answered = commands_.begin() + static_cast<ptrdiff_t>(completed_);
  const auto unfetched = [](const Command& command) { return !command.buffer.empty(); };
  auto read = std::find_if(commands_.begin(), answered, unfetched);
  if (download_ && download_->result() != nullptr) {
    const absl::Status status = *download_->result();
    download_.reset();
    if (!status.ok()) {
      // Results come in order, so none after this one counts, nor does a later command's failure.
      completed_ = read - commands_.begin();
      failure_.reset();
      return Break(v1::Failure::TRANSFER, Annotate(status, "cannot fetch an array"));
    }
    read->buffer.clear();
    read = std::find_if(read, answered, unfetched);
  }
  if (download_ || read == answered) return;
  StartTransfer(download_,
                [name = read->buffer, bytes = read->result.large](transport::Peer& peer) {
                  ENCKE_TRY(peer.Get(name, bytes->bytes(), ""));
                  return peer.Release(name);
                });
}

std::optional<CommandResult> CommandLink::Next() {
  if (completed_ == 0 || !commands_.front().buffer.empty()) return std::nullopt;
  Command& oldest = commands_.front();
  CommandResult result = std::move(oldest.result);
  sent_bytes_ -= oldest.sent_bytes;
  large_moves_ -= oldest.is_large ? 1 : 0;
  commands_.pop_front();
  --completed_;
  return result;
}

const v1::Completion* CommandLink::failure() const {
  return failure_ && completed_ == 0 ? &*failure_ : nullptr;
}

void CommandLink::Break(v1::Failure::Kind kind, const absl::Status& cause) {
  if (failure_) return;
  *failure_.emplace().mutable_failure() = schema::MakeFailure(kind, std::string(cause.message()));
  parts_.wake();
}

void CommandLink::Watch(transport::Poller& poller) {
  if (!failure_) poller.Watch(socket_->fd(), socket_->events(), readable_);
}

absl::Time CommandLink::due() const {
  return failure_ || completed_ == commands_.size() ? absl::InfiniteFuture()
                                                    : last_heard_ + kSilenceTimeout;
}

}  // namespace encke::client
