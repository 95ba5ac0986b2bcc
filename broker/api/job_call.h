// A client's call that submits or awaits jobs: a Run stream, or a single Submit or Wait.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "encke/v1/broker.pb.h"
#include "rpc/stream.h"

namespace encke::broker {

class JobCall {
 public:
  JobCall(std::shared_ptr<rpc::Stream> stream, bool streaming)
      : stream_(std::move(stream)), streaming_(streaming) {}

  // Only a Run stream can be asked for inputs, or told that a job is blocked.
  bool streaming() const { return streaming_; }
  const rpc::Identity& identity() const { return stream_->identity; }
  bool closed() const { return !stream_->listening(); }
  size_t backlog_bytes() const { return stream_->backlog_bytes(); }
  absl::Time last_heard() const { return last_heard_; }

  void NoteMessage(absl::Time now) { last_heard_ = now; }

  // Each request gets exactly one Answer.
  void NoteRequest() { ++unanswered_; }
  void NoteHalfClose();

  void Answer(uint64_t tag, absl::StatusOr<v1::Job> job);
  void AnswerWithResult(uint64_t tag, const v1::Tuple& result);
  // Ends the call.
  void Refuse(const absl::Status& status) { stream_->Finish(status); }
  void AskForInputs(uint64_t tag, v1::Transfer transfer);
  void TellBlocked(uint64_t tag, std::string reason);

 private:
  void Send(uint64_t tag, v1::RunEvent event);
  void FinishIfDone();

  std::shared_ptr<rpc::Stream> stream_;
  bool streaming_;
  size_t unanswered_ = 0;
  absl::Time last_heard_;
  bool half_closed_ = false;
};

}  // namespace encke::broker
