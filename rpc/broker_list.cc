#include "rpc/broker_list.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "rpc/status.h"

namespace encke::rpc {
namespace {

constexpr absl::string_view kNoLeader = "the pool has no leader";
// Longer than a change of leader takes.
constexpr absl::Duration kElectionTimeout = absl::Seconds(5);

}  // namespace

absl::Status ChoosingLeader() {
  return absl::UnavailableError(absl::StrCat(kNoLeader, " just now, and is choosing one"));
}

absl::Status NoLeader(absl::string_view cause) {
  return absl::UnavailableError(absl::StrCat(kNoLeader, ", since ", cause));
}

bool MeansNoLeader(const absl::Status& status) {
  return absl::IsUnavailable(status) && absl::StartsWith(status.message(), kNoLeader);
}

bool MeansOtherPool(const absl::Status& status) {
  return absl::StrContains(status.message(), "Ssl handshake failed");
}

std::string BrokerList::Explain(const absl::Status& failure) const {
  const absl::string_view message = failure.message();
  if (MeansOtherPool(failure)) {
    return "TLS failed: the token is another pool's, or the broker runs with --insecure";
  }
  if (!absl::IsUnavailable(failure) && !absl::IsDeadlineExceeded(failure))
    return std::string(message);
  const bool hung_up = absl::StrContains(message, "Socket closed") && current().is_tcp();
  return absl::StrCat(MeansNoLeader(failure) ? message : CauseOf(failure),
                      hung_up && !options_.tls ? "; if it needs a token, give --token" : "");
}

bool BrokerList::NoteFailure(const absl::Status& why) {
  if (absl::IsUnavailable(why) && why.message() == ChoosingLeader().message()) {
    if (!waiting_since_) waiting_since_ = Now();
    if (Now() < *waiting_since_ + kElectionTimeout) return false;
  }
  waiting_since_.reset();
  current_ = (current_ + 1) % size();
  return true;
}

}  // namespace encke::rpc
