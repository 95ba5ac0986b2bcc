#include "client/admin/admin.h"

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/text.h"
#include "client/internal/reply_stream.h"
#include "rpc/blocking_channel.h"

namespace encke::client {

absl::StatusOr<v1::ClusterState> QueryClusterState(rpc::BrokerList brokers) {
  constexpr absl::Duration kTimeout = absl::Seconds(10);
  rpc::ChannelOptions channel = brokers.options();
  channel.fail_fast = true;
  std::vector<std::string> failures;
  std::optional<v1::ClusterState> with_outage;
  for (size_t tried = 0; tried < brokers.size(); ++tried, brokers.NoteFailure(absl::OkStatus())) {
    const rpc::Address& address = brokers.current();
    const absl::StatusOr<std::string> reply =
        rpc::BlockingChannel(address, channel).Call("encke.v1.Broker.Cluster", "", After(kTimeout));
    if (rpc::MeansAccessDenied(reply.status())) return reply.status();
    v1::ClusterState state;
    if (!reply.ok() || !state.ParseFromString(*reply)) {
      failures.push_back(
          absl::StrCat(address.ToString(), " (", brokers.Explain(reply.status()), ")"));
    } else if (state.outage().empty()) {
      return state;
    } else if (!with_outage) {
      // Perhaps only this broker is cut off, so the others are asked too.
      with_outage = std::move(state);
    }
  }
  if (with_outage) return *with_outage;
  return absl::UnavailableError("no broker answered at " + absl::StrJoin(failures, " or "));
}

absl::StatusOr<std::vector<v1::Device>> SetDraining(BrokerConnection& connection,
                                                    const std::string& name, bool draining) {
  v1::DrainRequest request;
  request.set_name(ValidUtf8(name));
  request.set_resume(!draining);
  ENCKE_ASSIGN(const auto list, connection.Invoke<v1::DeviceList>({"Drain"}, request));
  return std::vector(list.devices().begin(), list.devices().end());
}

absl::StatusOr<v1::RailFindings> RunRailCheck(
    BrokerConnection& connection, const v1::RailCheck& check,
    const std::function<void(const v1::RailFindings&)>& on_progress) {
  // This is longer than the broker's own timeout for a pair of workers.
  constexpr absl::Duration kReplyTimeout = absl::Hours(6);
  const auto request = std::make_shared<v1::RailCheck>(check);
  ReplyStream replies(connection,
                      {.method = "CheckRails", .request = request, .idempotent = false});
  v1::RailFindings all;
  while (true) {
    const absl::StatusOr<std::string> reply = replies.Next(After(kReplyTimeout));
    if (!reply.ok() && replies.complete()) return all;
    ENCKE_TRY(reply.status());
    if (!all.MergeFromString(*reply)) return absl::InternalError("cannot read the broker's reply");
    if (on_progress) on_progress(all);
  }
}

absl::Status WatchTuples(BrokerConnection& connection, const v1::Subscription& subscription,
                         const std::function<bool(const v1::Change&)>& on_change,
                         absl::Time deadline) {
  ReplyStream replies(connection, {.method = "Watch",
                                   .service = "TupleSpace",
                                   .request = std::make_shared<v1::Subscription>(subscription),
                                   .idempotent = false});
  while (true) {
    ENCKE_ASSIGN(const std::string reply, replies.Next(deadline));
    v1::Changes changes;
    if (!changes.ParseFromString(reply)) return absl::InternalError("cannot read a change");
    for (const v1::Change& change : changes.changes()) {
      if (!on_change(change)) return absl::OkStatus();
    }
  }
}

}  // namespace encke::client
