#include "tests/simulation/users.h"

#include "absl/strings/match.h"
#include "base/clock.h"
#include "broker/api/methods.h"
#include "proto/schema.h"

namespace encke::simulation {
namespace {

constexpr char kTransact[] = "encke.v1.TupleSpace.Transact";
constexpr char kToken[] = "token";

std::string AnyOf(const std::set<std::string>& keys) {
  return *std::next(keys.begin(), world().Below(keys.size()));
}

v1::JobName NameOf(const std::string& id) {
  v1::JobName name;
  name.set_id(id);
  return name;
}

}  // namespace

v1::KernelSource SimulatedKernel() {
  v1::KernelSource source;
  source.set_api(v1::API_OPENCL);
  v1::SourceFile& file = *source.add_files();
  file.set_name("k.cl");
  file.set_text("__kernel void k() {}");
  return source;
}

template <typename Reply>
void Users::Call(const std::string& method, const google::protobuf::Message& request,
                 const std::function<void(const absl::StatusOr<Reply>&)>& callback) {
  const uint64_t number = ++last_number_;
  const auto& connection = calls_[number] = std::make_unique<rpc::Connection>(
      loop_, brokers_[world().Below(brokers_.size())], rpc::ChannelOptions{.fail_fast = true});
  const auto reply = std::make_shared<Reply>();
  const auto stream = connection->Open(
      method, {.on_message = [reply](const std::string& bytes) { reply->ParseFromString(bytes); },
               .on_close =
                   [=, this](const absl::Status& status) {
                     calls_.erase(number);
                     callback(status.ok() ? absl::StatusOr<Reply>(*reply) : status);
                   }});
  stream->Send(request);
  stream->Finish(absl::OkStatus());
}

void Users::Later(Action action) {
  world().Schedule(world().process(), After(world().UpTo(absl::Seconds(2))), std::move(action));
}

void Users::RandomAction() {
  const size_t roll = world().Below(10);
  if (roll < 2) return Out();
  if (roll < 4) return In();
  if (roll < 6) return Rd();
  if (roll == 6 && !acknowledged_.empty()) return Cancel(AnyOf(acknowledged_));
  for (size_t count = world().OneIn(8) ? 6 : 1; count > 0; --count) {
    v1::Submission submission;
    submission.set_id(absl::StrCat("j", ++last_number_));
    *submission.mutable_source() = SimulatedKernel();
    submission.mutable_launch()->add_global(1024);
    submission.set_detached(true);
    const std::string worker = absl::StrCat("worker=w", world().Below(workers_));
    if (world().OneIn(3))
      (world().OneIn(2) ? *submission.add_require() : *submission.add_prefer()) = worker;
    ++unfinished_jobs_;
    Submit(submission);
    // The same job again, perhaps through another broker.
    if (world().OneIn(8)) Call<v1::Job>(broker::Method("Submit"), submission, [](const auto&) {});
  }
}

void Users::Submit(const v1::Submission& submission) {
  Call<v1::Job>(broker::Method("Submit"), submission,
                [=, this](const absl::StatusOr<v1::Job>& job) {
                  const bool transient = absl::IsUnavailable(job.status()) ||
                                         absl::IsResourceExhausted(job.status()) ||
                                         absl::IsUnknown(job.status());
                  if (transient) return Later([=, this] { Submit(submission); });
                  world().Require(job.ok(), "job ", submission.id(),
                                  " was refused: ", job.status().message());
                  auditor_.NoteAcknowledged(submission.id());
                  acknowledged_.insert(submission.id());
                  Await(submission.id());
                });
}

void Users::Await(const std::string& id) {
  Call<v1::Job>(broker::Method("Wait"), NameOf(id), [this, id](const absl::StatusOr<v1::Job>& job) {
    if (absl::IsUnavailable(job.status()) ||
        absl::StrContains(job.status().message(), "held back")) {
      return Later([this, id] { Await(id); });
    }
    if (!job.ok()) return world().Require(false, "job ", id, " is lost: ", job.status().message());
    const v1::Job* stored = auditor_.ResultOf(id);
    world().Require(stored != nullptr && stored->SerializeAsString() == job->SerializeAsString(),
                    "the result of job ", id, " was told before it was committed");
    const v1::Failure::Kind kind = job->failure().kind();
    world().Require(
        !job->has_failure() || kind == v1::Failure::CRASH || kind == v1::Failure::CANCELLED, "job ",
        id, " failed: ", job->failure().message());
    --unfinished_jobs_;
  });
}

void Users::Cancel(const std::string& id) {
  Call<v1::Job>(broker::Method("Cancel"), NameOf(id), [](const auto&) {});
}

void Users::Out() {
  const std::string key = absl::StrCat(++last_number_);
  v1::Transaction out;
  schema::AddOut(out, kToken, key, NameOf(key));
  Call<v1::TransactionReply>(kTransact, out, [this, key](const auto& reply) {
    if (!reply.ok()) return;
    world().Require(auditor_.space().Find(kToken, key) != nullptr, "tuple ", key,
                    " was acknowledged before it was committed");
    written_.insert(key);
  });
}

// Two calls race to take the same tuple.
void Users::In() {
  if (written_.empty()) return;
  const std::string key = AnyOf(written_);
  v1::Transaction in;
  schema::AddRemove(in, kToken, key);
  for (int copy = 0; copy < 2; ++copy) {
    perhaps_taken_.insert(key);
    Call<v1::TransactionReply>(kTransact, in, [this, key](const auto& reply) {
      if (!reply.ok()) return;
      perhaps_taken_.erase(perhaps_taken_.find(key));
      if (reply->results(0).tuples().empty()) return;
      world().Require(taken_.insert(key).second, "tuple ", key, " was taken twice");
    });
  }
}

void Users::Rd() {
  if (written_.empty()) return;
  const std::string key = AnyOf(written_);
  v1::Transaction rd;
  schema::AddRead(rd, kToken, key);
  Call<v1::TransactionReply>(
      kTransact, rd, [this, key, was_taken = taken_.contains(key)](const auto& reply) {
        world().Require(!reply.ok() || !was_taken, "tuple ", key, " was read after it was taken");
        world().Require(!absl::IsNotFound(reply.status()) || taken_.contains(key) ||
                            perhaps_taken_.contains(key),
                        "a read missed tuple ", key);
      });
}

void Users::CheckTuples() const {
  for (const std::string& key : written_) {
    const bool present = auditor_.space().Find(kToken, key) != nullptr;
    world().Require(taken_.contains(key) ? !present : present || perhaps_taken_.contains(key),
                    "tuple ", key, present ? " has come back" : " has vanished");
  }
}

}  // namespace encke::simulation
