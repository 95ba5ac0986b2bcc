#include "broker/kernel_library.h"

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "base/status.h"
#include "broker/admission.h"
#include "broker/changes.h"
#include "kernels/read.h"
#include "kernels/source.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr size_t kMaxUnreadKernels = 128;
// So that one client's new kernels do not keep all others' from being read.
constexpr size_t kMaxUnreadOfClient = 32;
constexpr size_t kMaxAwaitingReader = 8192;

v1::PreparedKernel Prepared(const std::string& hash, const v1::Reading& reading) {
  v1::PreparedKernel prepared;
  prepared.set_hash(hash);
  if (reading.has_signature()) *prepared.mutable_signature() = reading.signature();
  prepared.set_diagnostics(reading.diagnostics());
  prepared.set_port_refusal(reading.has_port() ? reading.port().refusal() : "it is a binary");
  return prepared;
}

}  // namespace

KernelLibrary::KernelLibrary(Core& core, rpc::Loop& loop, const Depot& store, Usage& usage,
                             const Limits& limits, KernelReader read)
    : core_(core),
      store_(store),
      usage_(usage),
      limits_(limits),
      read_(read ? std::move(read)
                 : [&limits](const auto& source) { return kernels::Read(source, limits); }),
      readers_(loop, std::clamp(std::thread::hardware_concurrency(), 2U, 8U)) {
  core_.Replay(schema::kKernel, [this](const tuplespace::Change& change) { Observe(change); });
}

void KernelLibrary::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (Gone(change)) readings_.erase(tuple.key());
  if (!Written(change)) return;
  auto kernel = schema::Body<v1::Kernel>(tuple);
  kernel.mutable_reading()->mutable_program()->clear_files();
  if (kernel.reading().has_port()) kernel.mutable_reading()->mutable_port()->clear_program();
  // A copy, since cleared files keep their memory.
  readings_[tuple.key()] = kernel.reading();
}

const v1::Reading* KernelLibrary::Find(const std::string& hash) const {
  const auto found = readings_.find(hash);
  return found == readings_.end() ? nullptr : &found->second;
}

absl::Status KernelLibrary::CheckRoomToRead(const rpc::Identity& who, const std::string& hash) {
  const bool full = callbacks_.size() >= kMaxUnreadKernels ||
                    (who.is_client() && unread_by_user_[who.user] >= kMaxUnreadOfClient);
  if ((!full || callbacks_.contains(hash)) && callback_count_ < kMaxAwaitingReader) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(
      "too many new kernels are waiting to be read; try again in a few seconds");
}

void KernelLibrary::Prepare(const rpc::Identity& who, v1::KernelSource source, Callback callback) {
  absl::Status status = kernels::CheckSource(source, limits_);
  if (const v1::Array& binary = source.binary().content(); binary.has_buffer()) {
    status.Update(trust::CheckBufferName(who.user, binary.buffer()));
  }
  if (!status.ok()) return callback(status);
  std::string hash = kernels::SourceHash(source);
  if (const v1::Reading* known = Find(hash);
      known != nullptr && known->revision() >= kernels::kReaderRevision) {
    return callback(Prepared(hash, *known));
  }
  if (status = CheckRoomToRead(who, hash); !status.ok()) return callback(status);
  const bool is_new = !callbacks_.contains(hash);
  callbacks_[hash].push_back(std::move(callback));
  ++callback_count_;
  if (!is_new) return;
  ++unread_by_user_[who.user];
  readers_.Run([this, unread = Unread{std::move(hash), std::move(source), who}]() mutable {
    absl::StatusOr<v1::Reading> reading =
        readers_.stopping() ? absl::CancelledError() : read_(unread.source);
    return [this, unread = std::move(unread), reading = std::move(reading)]() mutable {
      Deliver(std::move(unread), std::move(reading));
    };
  });
}

void KernelLibrary::Deliver(Unread unread, absl::StatusOr<v1::Reading> reading) {
  const std::vector<Callback> callbacks = std::move(callbacks_.extract(unread.hash).mapped());
  callback_count_ -= callbacks.size();
  --unread_by_user_[unread.sender.user];
  const auto prepared = Keep(std::move(unread), std::move(reading));
  for (const Callback& callback : callbacks) callback(prepared);
}

absl::StatusOr<v1::PreparedKernel> KernelLibrary::Keep(Unread unread,
                                                       absl::StatusOr<v1::Reading> reading) {
  ENCKE_TRY(reading.status());
  if (!reading->refusal().empty()) return Invalid(reading->refusal());
  if (!reading->wanted().empty()) {
    v1::PreparedKernel incomplete;
    *incomplete.mutable_wanted() = reading->wanted();
    return incomplete;
  }
  const v1::Array& binary = unread.source.binary().content();
  const bool staged = binary.has_buffer();
  const auto stored = store_.FindSafe(binary.buffer());
  if (staged && !stored) {
    v1::PreparedKernel incomplete;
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
  *kernel.mutable_source() = std::move(unread.source);
  *kernel.mutable_reading() = *std::move(reading);
  kernel.set_created_unix_us(absl::ToUnixMicros(now));
  ENCKE_TRY(usage_.CheckRoom(unread.sender, {.space_bytes = kernel.ByteSizeLong()}));
  v1::Transaction transaction;
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kKernel, unread.hash, kernel);
  schema::SetField(tuple, schema::kUserField, unread.sender.user);
  if (staged) schema::SetField(tuple, schema::kStagedField, 1);
  ENCKE_TRY(core_.space().Apply(std::move(transaction)).status());
  core_.Settle(now);
  return Prepared(unread.hash, kernel.reading());
}

}  // namespace encke::broker
