#include "broker/api/kernel_library.h"

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "base/status.h"
#include "broker/changes.h"
#include "broker/jobs/submission.h"
#include "kernels/read.h"
#include "kernels/source.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

v1::PreparedKernel Prepared(const std::string& hash, const v1::Reading& reading) {
  v1::PreparedKernel prepared;
  prepared.set_hash(hash);
  if (reading.has_signature()) *prepared.mutable_signature() = reading.signature();
  if (reading.has_interface()) *prepared.mutable_interface() = reading.interface();
  *prepared.mutable_hazards() = reading.program().hazards();
  prepared.set_diagnostics(reading.diagnostics());
  prepared.set_port_refusal(reading.has_port() ? reading.port().refusal() : "it is a binary");
  return prepared;
}

}  // namespace

KernelLibrary::KernelLibrary(Core& core, rpc::Loop& loop, const BlobStore& store,
                             UserQuotas& quotas, const Limits& limits, KernelReader read)
    : core_(core),
      store_(store),
      quotas_(quotas),
      limits_(limits),
      read_(read ? std::move(read)
                 : [&limits](const auto& source) { return kernels::Read(source, limits); }),
      waiting_count_(limits.user_kernel_waits,
                     "your requests that wait for a new kernel to be read would come to",
                     "call Prepare first, and submit by the kernel's hash"),
      waiting_bytes_(limits.user_space_bytes,
                     "your sources and submissions that wait for the reader would come to",
                     "try again in a few seconds"),
      readers_per_user_(std::clamp(std::thread::hardware_concurrency(), 2U, 8U)),
      readers_(loop, readers_per_user_ + 1) {
  core_.Replay(schema::kKernel, [this](const tuplespace::Change& change) { Observe(change); });
}

void KernelLibrary::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (Gone(change)) readings_.erase(tuple.key());
  if (!Written(change)) return;
  auto kernel = schema::Body<v1::Kernel>(tuple);
  kernel.mutable_reading()->mutable_program()->clear_files();
  kernel.mutable_reading()->mutable_program()->clear_linked();
  if (kernel.reading().has_port()) kernel.mutable_reading()->mutable_port()->clear_program();
  // Copy instead of moving, since the cleared files keep their memory.
  readings_[tuple.key()] = kernel.reading();
}

const v1::Reading* KernelLibrary::Find(const std::string& hash) const {
  const auto found = readings_.find(hash);
  return found == readings_.end() ? nullptr : &found->second;
}

const v1::Reading* KernelLibrary::FindCurrent(const std::string& hash) const {
  const v1::Reading* known = Find(hash);
  return known != nullptr && known->revision() >= kernels::kReaderRevision ? known : nullptr;
}

void KernelLibrary::Prepare(const rpc::Identity& who, v1::KernelSource source,
                            uint64_t callback_bytes, Callback callback) {
  absl::Status status = kernels::CheckSource(source, limits_);
  if (const v1::Array& binary = source.binary().content(); binary.has_buffer()) {
    status.Update(trust::CheckBufferName(who.user, binary.buffer()));
  }
  if (!status.ok()) return callback(status);
  std::string hash = kernels::SourceHash(source);
  if (const v1::Reading* known = FindCurrent(hash)) return callback(Prepared(hash, *known));
  Queue& queue = queues_[who.user];
  const bool is_new = !queue.waiting.contains(hash);
  const uint64_t bytes = callback_bytes + (is_new ? source.SpaceUsedLong() : 0);
  status = waiting_count_.Check(who.user, 1);
  if (who.is_client()) status.Update(waiting_bytes_.Check(who.user, bytes));
  if (is_new) {
    status.Update(
        limits_.user_new_kernels.Check("your new kernels that wait to be read would come to",
                                       queue.waiting.size() + 1, "try again in a few seconds"));
  }
  if (!status.ok()) return callback(status);
  queue.waiting[hash].push_back(
      {std::move(callback), waiting_count_.Add(who.user, 1), waiting_bytes_.Add(who.user, bytes)});
  if (!is_new) return;
  queue.unstarted.push_back({std::move(hash), std::move(source), who});
  StartReads(queue);
}

void KernelLibrary::StartReads(Queue& queue) {
  for (; queue.started < readers_per_user_ && !queue.unstarted.empty();
       queue.unstarted.pop_front()) {
    ++queue.started;
    readers_.Run([this, pending = std::move(queue.unstarted.front())]() mutable {
      absl::StatusOr<v1::Reading> reading =
          readers_.stopping() ? absl::CancelledError() : read_(pending.source);
      return [this, pending = std::move(pending), reading = std::move(reading)]() mutable {
        FinishRead(std::move(pending), std::move(reading));
      };
    });
  }
}

void KernelLibrary::FinishRead(PendingRead pending, absl::StatusOr<v1::Reading> reading) {
  const auto queue = queues_.find(pending.sender.user);
  std::vector<Waiting> waiting = std::move(queue->second.waiting.extract(pending.hash).mapped());
  --queue->second.started;
  StartReads(queue->second);
  if (queue->second.waiting.empty()) queues_.erase(queue);
  const auto prepared = StoreKernel(std::move(pending), std::move(reading));
  for (Waiting& one : waiting) {
    // Release the charges first, since the callback may wait again for a sequence's next source.
    const Callback callback = std::exchange(one, {}).callback;
    callback(prepared);
  }
}

absl::StatusOr<v1::PreparedKernel> KernelLibrary::StoreKernel(PendingRead pending,
                                                              absl::StatusOr<v1::Reading> reading) {
  // Another user's copy was read meanwhile.
  if (const v1::Reading* known = FindCurrent(pending.hash)) return Prepared(pending.hash, *known);
  ENCKE_TRY(reading.status());
  if (!reading->refusal().empty()) return Invalid(reading->refusal());
  v1::PreparedKernel incomplete;
  if (!reading->wanted().empty()) {
    *incomplete.mutable_wanted() = reading->wanted();
    return incomplete;
  }
  const v1::Array& binary = pending.source.binary().content();
  const bool staged = binary.has_buffer();
  const auto stored = store_.FindDurable(binary.buffer());
  if (staged && !stored) {
    incomplete.set_wants_binary(true);
    return incomplete;
  }
  if (staged &&
      (stored->size_bytes != binary.size_bytes() || stored->checksum != binary.checksum())) {
    return Invalid("the binary has not the size and checksum of buffer ", binary.buffer());
  }
  ENCKE_TRY(CheckRoom(core_.space()));
  const absl::Time now = Now();
  v1::Kernel kernel;
  *kernel.mutable_source() = std::move(pending.source);
  *kernel.mutable_reading() = *std::move(reading);
  kernel.set_created_unix_us(absl::ToUnixMicros(now));
  ENCKE_TRY(quotas_.CheckQuota(pending.sender, {.space_bytes = kernel.ByteSizeLong()}));
  v1::Transaction transaction;
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kKernel, pending.hash, kernel);
  schema::SetField(tuple, schema::kUserField, pending.sender.user);
  if (staged) schema::SetField(tuple, schema::kStagedField, 1);
  ENCKE_TRY(core_.space().Apply(std::move(transaction)).status());
  core_.Settle(now);
  return Prepared(pending.hash, kernel.reading());
}

}  // namespace encke::broker
