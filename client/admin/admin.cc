// The client's call that tests the rails between workers.
#include "base/clock.h"
#include "client/internal/job_runner.h"
#include "client/internal/reply_stream.h"

namespace encke::client {

absl::StatusOr<v1::RailFindings> Client::CheckRails(
    const v1::RailCheck& check, const std::function<void(const v1::RailFindings&)>& on_progress) {
  // The broker gives up on a pair of workers sooner.
  constexpr absl::Duration kLongestSilence = absl::Hours(6);
  ReplyStream replies(engine_->link(), {.method = BrokerMethod("CheckRails"),
                                        .request = std::make_shared<v1::RailCheck>(check),
                                        .idempotent = false});
  v1::RailFindings all;
  while (true) {
    const absl::StatusOr<std::string> message = replies.Take(After(kLongestSilence));
    if (!message.ok()) {
      if (replies.complete()) return all;
      return message.status();
    }
    if (!all.MergeFromString(*message))
      return absl::InternalError("cannot read the broker's reply");
    if (on_progress) on_progress(all);
  }
}

}  // namespace encke::client
