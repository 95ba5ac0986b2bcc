#include "tuplespace/etcd/replica.h"

#include <algorithm>

#include "base/clock.h"

namespace encke::etcd {
namespace {

// Reading each batch of a busy leader by itself would double etcd's work.
constexpr absl::Duration kShortestPollGap = absl::Milliseconds(20);
// Polling this often covers for a watch on a member that has fallen silent.
constexpr absl::Duration kLongestPollGap = absl::Milliseconds(500);
constexpr int kMaxUnannounced = 3;

}  // namespace

Replica::Replica(rpc::Loop& loop, const Options& options, tuplespace::SpillPolicy spill)
    : loop_(loop), options_(options), spill_(std::move(spill)), log_(options) {
  PollBy(Now());
}

void Replica::WhenCurrent(std::function<void(const absl::Status&)> callback) {
  if (leading_lease_) return callback(absl::OkStatus());
  after_next_poll_.push_back(std::move(callback));
  PollBy(Now());
}

void Replica::PollBy(absl::Time when) {
  next_poll_ = std::min(next_poll_, when);
  if (!busy_) timer_.Set(next_poll_);
}

void Replica::Poll() {
  if (busy_ || leading_lease_ || refused()) return;
  if (!watch_) Watch();
  busy_ = true;
  last_poll_ = Now();
  next_poll_ = absl::InfiniteFuture();
  // The callbacks stay out of the job, so that they are always destroyed on the loop's thread.
  after_this_poll_ = std::exchange(after_next_poll_, {});
  background_.Run([this] {
    return [this, update = log_.CatchUp()] {
      busy_ = false;
      Apply(update);
      for (const auto& callback : std::exchange(after_this_poll_, {})) callback(health_);
      next_poll_ = std::min(next_poll_, last_poll_ + kLongestPollGap);
      // With a slow etcd the next poll is due already, and would leave no moment for a campaign.
      if (!roster_.leader) next_poll_ = std::max(next_poll_, After(kShortestPollGap));
      PollBy(next_poll_);
    };
  });
}

void Replica::Apply(const absl::StatusOr<SpaceLog::Update>& update) {
  health_ = update.status();
  if (!update.ok()) return;
  // Writes that the watch did not announce may mean that its member is cut off, so try another.
  if (!update->writes.empty() && ++unannounced_ > kMaxUnannounced) watch_.reset();
  if (update->reloaded) space_ = std::make_unique<tuplespace::Space>(spill_);
  health_ = space_->Follow(update->writes);
  roster_ = update->roster;
  term_ = update->term;
  loaded_ = health_.ok();
}

void Replica::Watch() {
  unannounced_ = 0;
  const Member& member = options_.members[watched_member_++ % options_.members.size()];
  watch_ = std::make_unique<rpc::Connection>(loop_, member.address, member.channel);
  const auto on_message = [this](const std::string& bytes) {
    api::WatchReply reply;
    if (!reply.ParseFromString(bytes) || reply.canceled()) return watch_.reset();
    unannounced_ = 0;
    PollBy(last_poll_ + kShortestPollGap);
  };
  api::WatchRequest request;
  *request.mutable_create() = Layout(options_.pool).state();
  watch_
      ->Open(
          "etcdserverpb.Watch.Watch",
          {.on_message = on_message, .on_close = [this](const absl::Status&) { watch_.reset(); }})
      ->Send(request);
}

void Replica::Campaign(int64_t lease, const std::string& name,
                       const std::function<void(const absl::Status&)>& on_error) {
  if (busy_ || leading_lease_ || !loaded_ || !health_.ok() || roster_.leader ||
      std::exchange(campaigned_after_, last_poll_) == last_poll_) {
    return;
  }
  busy_ = true;
  background_.Run([=, this] {
    return [=, this, claim = log_.Claim(lease, name)] {
      busy_ = false;
      if (!claim.ok()) on_error(claim.status());
      const std::optional<tuplespace::Position> position = claim.value_or(std::nullopt);
      if (!position) return PollBy(last_poll_ + kShortestPollGap);
      watch_.reset();
      term_ = position->term;
      health_ = space_->Lead(*position, Now());
      if (health_.ok()) leading_lease_ = lease;
      for (const auto& callback : std::exchange(after_next_poll_, {})) callback(health_);
    };
  });
}

}  // namespace encke::etcd
