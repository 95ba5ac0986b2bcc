#include "client/internal/broker_connection.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "rpc/status.h"

namespace encke::client {
namespace {

constexpr absl::Duration kHandshakeTimeout = absl::Seconds(5);
// This is longer than a leader election takes.
constexpr absl::Duration kLeaderTimeout = absl::Seconds(8);
// For a script that has only just started its broker.
constexpr absl::Duration kFirstConnectTimeout = absl::Seconds(1);
constexpr absl::Duration kShortestPause = absl::Milliseconds(20);
constexpr absl::Duration kLongestPause = absl::Milliseconds(250);

// CANCELLED counts too, since a broker that shuts down cancels its calls.
bool MeansBrokerLost(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

}  // namespace

BrokerConnection::BrokerConnection(rpc::BrokerList brokers, absl::Duration reconnect_timeout,
                                   Observer observer)
    : reconnect_timeout_(reconnect_timeout),
      observer_(std::move(observer)),
      reconnector_(loop_, std::move(brokers), std::bind_front(&BrokerConnection::Handshake, this)),
      thread_(StartThreadWithoutSignals([this] { loop_.Run(); })) {}

BrokerConnection::~BrokerConnection() {
  loop_.Stop();
  thread_.join();
}

absl::Status BrokerConnection::Connect() {
  std::future<absl::Status> outcome = first_connect_.emplace().get_future();
  loop_.Post([this] { StartConnecting(kFirstConnectTimeout); });
  return outcome.get();
}

void BrokerConnection::ReconnectIfIdle() {
  loop_.Post([this] {
    if (state_ == State::kIdle) StartConnecting(reconnect_timeout_);
  });
}

uint64_t BrokerConnection::Start(Call call) {
  const uint64_t number = ++calls_started_;
  loop_.Post([this, number, call = std::move(call)] {
    calls_.emplace(number, OpenCall{call});
    if (state_ == State::kIdle) StartConnecting(reconnect_timeout_);
    Open(number);
  });
  return number;
}

void BrokerConnection::Cancel(uint64_t number) {
  loop_.Post([this, number] {
    const auto open = calls_.extract(number);
    if (open && open.mapped().stream) open.mapped().stream->Cancel();
  });
}

absl::Status BrokerConnection::AwaitReply(Call call, google::protobuf::Message& reply) {
  const auto closed = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> outcome = closed->get_future();
  bool parsed = false;
  call.on_message = [&](const std::string& bytes) { parsed = reply.ParseFromString(bytes); };
  call.on_close = [closed](const absl::Status& status) { closed->set_value(status); };
  Start(std::move(call));
  ENCKE_TRY(outcome.get());
  return parsed ? absl::OkStatus() : absl::InternalError("cannot read the broker's reply");
}

void BrokerConnection::RunAfter(absl::Duration delay, std::function<void()> task) {
  loop_.Post([this, when = After(delay), task = std::move(task)] {
    scheduled_.emplace(when, task);
    timer_.Set(scheduled_.begin()->first);
  });
}

void BrokerConnection::RunDueTasks() {
  while (!scheduled_.empty() && scheduled_.begin()->first <= Now()) {
    scheduled_.extract(scheduled_.begin()).mapped()();
  }
  if (!scheduled_.empty()) timer_.Set(scheduled_.begin()->first);
}

void BrokerConnection::StartConnecting(absl::Duration timeout) {
  state_ = State::kConnecting;
  connecting_since_ = Now();
  give_up_at_ = connecting_since_ + timeout;
  no_leader_ = absl::OkStatus();
  reconnector_.ResetBackoff();
  failures_.clear();
  reconnector_.Connect();
}

void BrokerConnection::Handshake(rpc::Connection& connection) {
  const auto reply = std::make_shared<std::string>();
  const auto on_close = [this, reply](const absl::Status& status) {
    v1::BrokerDescription description;
    if (!status.ok()) return OnAddressFailed(status);
    if (description.ParseFromString(*reply)) return OnDescribed(description);
    OnAddressFailed(absl::InternalError("its reply is not a broker's"));
  };
  const auto stream = connection.Open(
      "encke.v1.Broker.Describe",
      {.on_message = [reply](const std::string& bytes) { *reply = bytes; }, .on_close = on_close},
      After(kHandshakeTimeout));
  stream->Send(v1::DescribeRequest());
  stream->Finish(absl::OkStatus());
}

void BrokerConnection::OnAddressFailed(const absl::Status& status) {
  reconnector_.Disconnect();
  rpc::BrokerList& brokers = reconnector_.brokers();
  if (rpc::MeansAccessDenied(status) || absl::IsResourceExhausted(status)) return GiveUp(status);
  const std::string failure =
      absl::StrCat(brokers.current().ToString(), " (", brokers.Explain(status), ")");
  if (rpc::MeansNoLeader(status)) {
    no_leader_ = status;
    give_up_at_ = std::max(give_up_at_, connecting_since_ + kLeaderTimeout);
  }
  if (!brokers.NoteFailure(status)) return reconnector_.ConnectLater(kLongestPause);
  failures_.push_back(failure);
  if (failures_.size() < brokers.size()) return reconnector_.Connect();
  if (Now() < give_up_at_) {
    failures_.clear();
    no_leader_ = absl::OkStatus();
    return reconnector_.ConnectLater(kLongestPause);
  }
  if (!no_leader_.ok()) return GiveUp(no_leader_);
  if (first_connect_ && rpc::MeansOtherPool(status)) {
    return GiveUp(absl::UnauthenticatedError("cannot use the broker at " + failure));
  }
  const std::string tried = absl::StrJoin(failures_, " or ");
  GiveUp(absl::UnavailableError(
      first_connect_
          ? absl::StrCat("no broker answered at ", tried, "; start one with `encke up`, or name ",
                         "one with --broker or ENCKE_BROKER")
          : absl::StrCat("lost the broker, and for ",
                         FormatSeconds(absl::ToDoubleSeconds(reconnect_timeout_)),
                         " no broker answered at ", tried)));
}

void BrokerConnection::OnDescribed(const v1::BrokerDescription& description) {
  reconnector_.brokers().NoteSuccess();
  state_ = State::kConnected;
  auto run = reconnector_.connection()->Open(
      "encke.v1.Broker.Run", {.on_message = observer_.on_events,
                              .on_close = [this](const absl::Status& end) { OnRunClosed(end); }});
  observer_.on_connected(std::move(run), description, reconnector_.address());
  for (const auto& entry : calls_) Open(entry.first);
  if (first_connect_) std::exchange(first_connect_, std::nullopt)->set_value(absl::OkStatus());
}

void BrokerConnection::OnRunClosed(const absl::Status& status) {
  reconnector_.Disconnect();
  // Sending the same requests again would only bring the same error.
  if (!status.ok() && !MeansBrokerLost(status)) {
    return GiveUp(Annotate(status, "the broker ended the stream of jobs"));
  }
  state_ = State::kConnecting;
  reconnector_.brokers().NoteFailure(status);
  std::vector<uint64_t> interrupted;
  for (const auto& [number, open] : calls_) {
    if (open.stream) interrupted.push_back(number);
  }
  for (const uint64_t number : interrupted) {
    OnCallClosed(number, rpc::MeansNoLeader(status)
                             ? status
                             : absl::UnavailableError("the connection ended"));
  }
  RunAfter(kShortestPause, [this] { StartConnecting(reconnect_timeout_); });
}

void BrokerConnection::GiveUp(const absl::Status& status) {
  state_ = State::kIdle;
  observer_.on_give_up(status);
  for (const auto& entry : std::exchange(calls_, {})) entry.second.call.on_close(status);
  if (first_connect_) std::exchange(first_connect_, std::nullopt)->set_value(status);
}

void BrokerConnection::Open(uint64_t number) {
  const auto found = calls_.find(number);
  if (state_ != State::kConnected || found == calls_.end() || found->second.stream) return;
  OpenCall& open = found->second;
  open.stream = reconnector_.connection()->Open(
      absl::StrCat("encke.v1.", open.call.service, ".", open.call.method),
      {.on_message = open.call.on_message,
       .on_close = [this, number](const absl::Status& status) { OnCallClosed(number, status); }},
      After(open.call.timeout));
  open.stream->Send(*open.call.request);
  open.stream->Finish(absl::OkStatus());
}

void BrokerConnection::OnCallClosed(uint64_t number, const absl::Status& status) {
  const auto found = calls_.find(number);
  if (found == calls_.end()) return;
  OpenCall& open = found->second;
  absl::Status outcome = status;
  if (MeansBrokerLost(status)) {
    if (!open.first_lost) open.first_lost = Now();
    if (open.call.idempotent && Now() < *open.first_lost + reconnect_timeout_) {
      open.stream.reset();
      return RunAfter(kLongestPause, [this, number] { Open(number); });
    }
    outcome = absl::UnavailableError(absl::StrCat(
        "lost the broker: ", rpc::MeansNoLeader(status) ? status.message() : rpc::CauseOf(status)));
  } else if (absl::IsDeadlineExceeded(status)) {
    outcome = Annotate(status, "the broker did not answer in time");
  }
  calls_.extract(found).mapped().call.on_close(outcome);
}

}  // namespace encke::client
