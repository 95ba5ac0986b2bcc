// Implements Stream on a gRPC call, for both clients and servers. Private to this folder.
#pragma once

#include <grpc/grpc.h>

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "rpc/reactor.h"
#include "rpc/settings.h"
#include "rpc/stream.h"

namespace encke::rpc {

// The open calls of one server or connection.
class CallSet {
 public:
  void Add(std::shared_ptr<Call> call);
  void Remove(const std::shared_ptr<Call>& call);
  size_t size() const;
  void AbandonAll();

 private:
  mutable std::mutex mutex_;
  std::set<std::shared_ptr<Call>> calls_;
};

// A call keeps itself alive while gRPC has any of its operations pending. After that its methods do
// nothing, and it may outlive the loop.
class Call final : public Stream, public std::enable_shared_from_this<Call> {
 public:
  enum class Side { kClient, kServer };

  // Takes ownership of `call`. The result is a member of `owner` until the call is over.
  static std::shared_ptr<Call> Adopt(Side side, grpc_call* call, Reactor& reactor, CallSet& owner);
  Call(Side side, grpc_call* call, Reactor& reactor, CallSet& owner);

  void Begin(Handlers handlers, const Claim& claim = {});
  // Starts the next write, unless one is under way.
  void Flush();
  // Starts the next read, unless one is under way, reading is paused or the backlog is too large.
  void ContinueReading();
  // Cancels, and calls no handler again.
  void Abandon();

  void SendBytes(std::string serialized) override;
  void SendBatched(const google::protobuf::Message& message) override;
  void Finish(const absl::Status& status) override;
  void Abort(const absl::Status& status) override;
  size_t backlog_bytes() const override;
  bool listening() const override { return ListeningHandlers() != nullptr; }
  void PauseReading() override;
  void ResumeReading() override;

 private:
  struct Outgoing {
    std::string bytes;
    // Set if more messages of this type may be merged into this one.
    const google::protobuf::Descriptor* merge_type;
  };

  Completion CompletionFor(void (Call::*step)(bool ok));
  void Enqueue(Outgoing message);
  std::shared_ptr<const Handlers> ListeningHandlers() const;

  // These need the mutex held.
  void StartBatch(std::span<const grpc_op> operations, Completion& completion);
  void StartRead();
  void StartReadIfAllowed();
  void StartWrite();
  void RequestWrite();
  void AwaitEnd();
  void CancelLocked(const absl::Status& status);
  void StopWriting();
  void ReleaseIfDone();

  void OnRead(bool ok);
  void OnReadsEnded(bool ok);
  void OnWritten(bool ok);
  void OnEnded(bool ok);

  const Side side_;
  // Neither reference is used once the call is over.
  Reactor& reactor_;
  CallSet& owner_;
  Completion read_ = CompletionFor(&Call::OnRead);
  Completion reads_ended_ = CompletionFor(&Call::OnReadsEnded);
  Completion written_ = CompletionFor(&Call::OnWritten);
  Completion ended_ = CompletionFor(&Call::OnEnded);

  mutable std::mutex mutex_;
  grpc_call* call_;
  std::shared_ptr<Call> self_;
  int pending_batches_ = 0;
  // Shared, so that a handler survives abandoning its own call.
  std::shared_ptr<const Handlers> handlers_;
  bool over_ = false;
  // Set if this side cancelled the call, to the reason.
  std::optional<absl::Status> cancel_reason_;

  std::deque<Outgoing> outgoing_;
  size_t backlog_bytes_ = 0;
  std::optional<absl::Status> finish_;
  bool flush_requested_ = false;
  bool writing_ = false;
  bool writes_ended_ = false;
  bool sent_headers_ = false;
  bool sent_finish_ = false;
  bool asked_for_headers_ = false;
  // True between the end of one read and the start of the next.
  bool between_reads_ = false;
  int pauses_ = 0;

  // gRPC reads or writes these while operations are pending.
  std::optional<ClaimHeaders> claim_headers_;
  grpc_byte_buffer* being_written_ = nullptr;
  size_t being_written_bytes_ = 0;
  grpc_byte_buffer* being_read_ = nullptr;
  grpc_metadata_array headers_{};
  grpc_metadata_array trailers_{};
  grpc_status_code status_code_ = GRPC_STATUS_UNKNOWN;
  grpc_slice status_text_ = grpc_empty_slice();
  int cancelled_ = 0;
};

grpc_byte_buffer* ToByteBuffer(std::string bytes);
std::string ConsumeByteBuffer(grpc_byte_buffer* buffer);

}  // namespace encke::rpc
