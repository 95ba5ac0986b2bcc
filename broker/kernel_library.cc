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

KernelLibrary::KernelLibrary(Core& core, rpc::Loop& loop, const Depot& store, KernelReader read)
    : core_(core),
      store_(store),
      read_(std::move(read)),
      readers_(loop, std::clamp(std::thread::hardware_concurrency(), 2U, 8U)) {
  core_.Replay([this](const tuplespace::Change& change) { Observe(change); });
}

void KernelLibrary::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() != schema::kKernel) return;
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

void KernelLibrary::Prepare(v1::KernelSource source, Callback callback) {
  if (const absl::Status status = kernels::CheckSource(source); !status.ok()) {
    return callback(status);
  }
  std::string hash = kernels::SourceHash(source);
  if (const v1::Reading* known = Find(hash);
      known != nullptr && known->revision() >= kernels::kReaderRevision) {
    return callback(Prepared(hash, *known));
  }
  const bool is_new = !callbacks_.contains(hash);
  if ((is_new && callbacks_.size() >= kMaxUnreadKernels) || callback_count_ >= kMaxAwaitingReader) {
    return callback(absl::ResourceExhaustedError(
        "too many new kernels are waiting to be read; try again in a few seconds"));
  }
  callbacks_[hash].push_back(std::move(callback));
  ++callback_count_;
  if (!is_new) return;
  readers_.Run([this, unread = Unread{std::move(hash), std::move(source)}]() mutable {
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
  v1::Transaction transaction;
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kKernel, unread.hash, kernel);
  if (staged) schema::SetField(tuple, schema::kStagedField, 1);
  ENCKE_TRY(core_.space().Apply(std::move(transaction)).status());
  core_.Settle(now);
  return Prepared(unread.hash, kernel.reading());
}

}  // namespace encke::broker
