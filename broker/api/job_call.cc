#include "broker/api/job_call.h"

#include "proto/schema.h"
#include "rpc/status.h"

namespace encke::broker {

void JobCall::NoteHalfClose() {
  half_closed_ = true;
  FinishIfDone();
}

void JobCall::Answer(uint64_t tag, absl::StatusOr<v1::Job> job) {
  --unanswered_;
  if (!streaming_) {
    if (job.ok()) stream_->Send(*job);
    return stream_->Finish(job.status());
  }
  v1::RunEvent event;
  if (job.ok()) {
    *event.mutable_job() = *std::move(job);
  } else {
    *event.mutable_refusal() = rpc::ToRefusal(job.status());
  }
  Send(tag, std::move(event));
  FinishIfDone();
}

void JobCall::AnswerWithResult(uint64_t tag, const v1::Tuple& result) {
  if (!streaming_) return Answer(tag, schema::Body<v1::Job>(result));
  --unanswered_;
  v1::RunEvent event;
  schema::Embed(result, v1::RunEvent::kJobFieldNumber, event);
  Send(tag, std::move(event));
  FinishIfDone();
}

void JobCall::AskForInputs(uint64_t tag, v1::Transfer transfer) {
  v1::RunEvent event;
  *event.mutable_transfer() = std::move(transfer);
  Send(tag, std::move(event));
}

void JobCall::TellBlocked(uint64_t tag, std::string reason) {
  v1::RunEvent event;
  event.set_blocked(std::move(reason));
  Send(tag, std::move(event));
}

void JobCall::Send(uint64_t tag, v1::RunEvent event) {
  if (!streaming_) return;
  event.set_tag(tag);
  v1::RunEvents batch;
  *batch.add_events() = std::move(event);
  stream_->SendBatched(batch);
}

void JobCall::FinishIfDone() {
  if (half_closed_ && unanswered_ == 0) stream_->Finish(absl::OkStatus());
}

}  // namespace encke::broker
