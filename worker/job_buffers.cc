#include "worker/job_buffers.h"

#include <algorithm>

#include "base/ids.h"
#include "base/status.h"
#include "proto/buffers.h"
#include "proto/schema.h"
#include "worker/errands.h"

namespace encke::worker {
namespace {

using Arrival = transport::MemoryStore::Arrival;

constexpr absl::Duration kMemoryPatience = absl::Hours(1);
// How long the device waits for a client that is sending nothing.
constexpr absl::Duration kClientPatience = absl::Seconds(30);
// How long outputs wait for a client that is fetching nothing.
constexpr absl::Duration kOfferLife = absl::Seconds(60);

}  // namespace

JobBuffers::JobBuffers(const DataPath& path, Session& session, Task& task, v1::Call& call)
    : path_(path), session_(session), task_(task), call_(call) {
  for (int position = 0; position < call_.bindings_size(); ++position) {
    v1::Binding& binding = *call_.mutable_bindings(position);
    if (binding.returned()) {
      wanted_.push_back(
          {binding.name(), binding.has_same_as() ? static_cast<int>(binding.same_as()) : position});
    }
    binding.clear_returned();
    if (!schema::IsBulk(binding.buffer())) continue;
    bulk_.push_back({.position = position, .input = binding.buffer().buffer()});
    if (binding.buffer().has_zeros()) binding.mutable_buffer()->set_buffer("zeros");
  }
  for (const Wanted& wanted : wanted_) call_.mutable_bindings(wanted.position)->set_returned(true);
}

JobBuffers::~JobBuffers() {
  for (const std::string& buffer : expected_) path_.memory.Drop(buffer);
}

absl::Status JobBuffers::Reserve() {
  if (bulk_.empty()) return absl::OkStatus();
  std::vector<transport::MemoryStore::Need> needs;
  needs.reserve(bulk_.size());
  for (const Bulk& bulk : bulk_) {
    needs.push_back({ArrayAt(bulk.position).size_bytes(), /*zeroed=*/bulk.input.empty()});
  }
  absl::StatusOr<std::vector<std::shared_ptr<transport::Region>>> regions;
  const auto settled = [&] {
    regions = path_.memory.Allocate(task_.assignment.request().user(), needs);
    return !absl::IsUnavailable(regions.status());
  };
  ENCKE_TRY(
      Annotate(task_.Await(settled, After(kMemoryPatience)), "waiting for other jobs' memory"));
  ENCKE_TRY(regions.status());
  for (size_t i = 0; i < bulk_.size(); ++i) bulk_[i].region = std::move((*regions)[i]);
  return absl::OkStatus();
}

absl::Status JobBuffers::Gather() {
  if (!staged()) return ReceiveFromClient();
  for (const Bulk& bulk : bulk_) {
    if (bulk.input.empty()) continue;
    const auto get = [&](transport::Peer& peer) {
      return peer.Get(bulk.input, bulk.region->bytes(), ArrayAt(bulk.position).checksum());
    };
    ENCKE_TRY(Annotate(WithBrokerStore(session_, task_, path_.tcp_only, get), "cannot fetch `",
                       call_.bindings(bulk.position).name(), "` from the broker"));
  }
  return absl::OkStatus();
}

absl::Status JobBuffers::ReceiveFromClient() {
  for (const Bulk& bulk : bulk_) {
    if (bulk.input.empty()) continue;
    path_.memory.Expect(bulk.input, bulk.region);
    expected_.push_back(bulk.input);
  }
  const auto count = [&](Arrival arrival) {
    return static_cast<size_t>(std::ranges::count_if(
        expected_, [&](const auto& buffer) { return path_.memory.ArrivalOf(buffer) == arrival; }));
  };
  const auto visit = [&] { return session_.broker().value_or(Session::Broker{}).visit; };
  // A new broker may not have heard the question, so it is asked again on each visit.
  uint64_t asked = 0;
  const auto unasked = [&] { return visit() > asked; };
  while (count(Arrival::kComplete) < expected_.size()) {
    if (unasked()) {
      asked = visit();
      AskClient();
    }
    const std::pair before(count(Arrival::kComplete), count(Arrival::kMoving));
    if (before.first == expected_.size()) break;
    absl::Status status = task_.Await(
        [&] {
          return unasked() ||
                 before != std::pair(count(Arrival::kComplete), count(Arrival::kMoving));
        },
        After(kClientPatience));
    if (absl::IsCancelled(status)) return status;
    // A buffer on the move has the transport's own deadline.
    if (!status.ok() && before.second == 0) {
      return absl::UnavailableError("the client did not send the job's large inputs");
    }
  }
  return absl::OkStatus();
}

void JobBuffers::AskClient() {
  v1::Transfer transfer;
  transfer.set_job(task_.assignment.request().id());
  *transfer.mutable_attempt() = task_.assignment.attempt();
  *transfer.mutable_to() = path_.endpoint;
  // Only while the assignment stands, since the broker removes the two together.
  v1::Transaction transaction;
  schema::AddRead(transaction, schema::kAssignment, task_.key);
  transaction.mutable_operations(0)->mutable_rd()->mutable_template_()->set_id(task_.id);
  schema::AddPut(transaction, schema::kTransfer, task_.key, transfer).set_lease(task_.lease);
  session_.Write(std::move(transaction));
}

std::vector<int> JobBuffers::memory_files() const {
  std::vector<int> files;
  files.reserve(bulk_.size());
  for (const Bulk& bulk : bulk_) files.push_back(bulk.region->fd());
  return files;
}

absl::Status JobBuffers::Deliver(internal::Done& done, v1::Report& report) {
  // The call's arrays become the outputs.
  int next_inline = 0;
  for (v1::Binding& binding : *call_.mutable_bindings()) {
    if (!binding.returned() || binding.buffer().has_buffer()) continue;
    if (next_inline == done.buffers_size()) return absl::InternalError("an output is missing");
    binding.mutable_buffer()->set_data(std::move(*done.mutable_buffers(next_inline++)));
  }
  for (const Bulk& bulk : bulk_) {
    if (!call_.bindings(bulk.position).returned()) continue;
    ENCKE_TRY(Annotate(Publish(bulk), "cannot store `", call_.bindings(bulk.position).name(),
                       "` on the broker"));
    if (!staged()) *report.mutable_outputs_at() = path_.endpoint;
  }
  for (const Wanted& wanted : wanted_) {
    v1::Output& output = *report.add_outputs();
    output.set_name(wanted.name);
    *output.mutable_array() = ArrayAt(wanted.position);
  }
  return absl::OkStatus();
}

absl::Status JobBuffers::Publish(const Bulk& bulk) {
  v1::Array& array = ArrayAt(bulk.position);
  if (!staged()) {
    array.set_buffer(RandomId());
    array.clear_checksum();
    path_.memory.Offer(array.buffer(), bulk.region, After(kOfferLife));
    return absl::OkStatus();
  }
  // An input that the kernel only read is in the store already.
  if (!bulk.input.empty() && !call_.bindings(bulk.position).written()) return absl::OkStatus();
  return WithBrokerStore(session_, task_, path_.tcp_only, [&](transport::Peer& peer) {
    array.set_buffer(RandomId());
    const auto checksum = peer.Put(array.buffer(), std::span<const char>(bulk.region->bytes()));
    if (checksum.ok()) array.set_checksum(*checksum);
    return checksum.status();
  });
}

}  // namespace encke::worker
