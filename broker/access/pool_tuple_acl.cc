#include "broker/access/pool_tuple_acl.h"

#include <cmath>

#include "base/ids.h"
#include "base/status.h"
#include "encke/v1/context.pb.h"
#include "predictors/record.h"
#include "proto/assignment.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

bool BrokerWrites(absl::string_view type) {
  return type == schema::kBroker || type == schema::kKernel || type == schema::kRequest ||
         type == schema::kAssignment || type == schema::kDecision || type == schema::kResult ||
         type == schema::kDrain || type == schema::kBuffer || type == schema::kRecipe ||
         type == schema::kMove || type == schema::kHolder || type == schema::kMirror ||
         type == schema::kRestore || type == schema::kToken || type == schema::kAudit ||
         type == schema::kReceipt || type == schema::kEvacuation || type == schema::kContext ||
         type == schema::kRetry || type == schema::kUsage || type == schema::kTuningModel;
}

bool WorkersWrite(absl::string_view type) {
  return type == schema::kWorker || type == schema::kDevice || type == schema::kModel ||
         type == schema::kReport || type == schema::kTransfer || type == schema::kCopy ||
         type == schema::kLink || type == schema::kInputWait || type == schema::kContextUsage;
}

absl::Status Reserved(absl::string_view type) {
  return absl::PermissionDeniedError(
      absl::StrCat("`", type,
                   "` tuples belong to the pool: read or watch them, and give your own "
                   "tuples another type"));
}

template <typename Message>
absl::StatusOr<Message> Unpack(const v1::Tuple& tuple) {
  Message message;
  if (tuple.body().UnpackTo(&message)) return message;
  return Invalid("the body of a `", tuple.type(), "` tuple must be a ", message.GetTypeName());
}

absl::Status CheckDeviceTuple(const v1::Tuple& tuple) {
  ENCKE_ASSIGN(const auto device, Unpack<v1::Device>(tuple));
  ENCKE_TRY(CheckName("a worker's name", device.worker()));
  if (device.id() != tuple.key() || !device.id().starts_with(device.worker() + "/")) {
    return Invalid("a device's key is its id, which starts with its worker's name and a slash");
  }
  if (device.runtimes().empty()) return Invalid("a device needs a runtime");
  return absl::OkStatus();
}

absl::Status CheckCopyTuple(const v1::Tuple& tuple) {
  ENCKE_ASSIGN(const auto copy, Unpack<v1::Copy>(tuple));
  ENCKE_TRY(CheckName("a copy's name", copy.name()));
  ENCKE_TRY(CheckName("a worker's name", copy.worker()));
  if (tuple.key() == schema::CopyKey(copy.name(), copy.worker())) return absl::OkStatus();
  return Invalid("a copy's key is NAME@WORKER");
}

absl::Status CheckLinkTuple(const v1::Tuple& tuple) {
  ENCKE_ASSIGN(const auto link, Unpack<v1::Link>(tuple));
  if (std::isfinite(link.bytes_per_second()) && link.bytes_per_second() >= 1)
    return absl::OkStatus();
  return Invalid("a link's speed is at least one byte a second");
}

absl::Status CheckModelTuple(const v1::Tuple& tuple) {
  ENCKE_ASSIGN(const auto model, Unpack<v1::Model>(tuple));
  if (tuple.key() != schema::ModelKey(model.kernel(), model.device())) {
    return Invalid("a model's key is KERNEL@DEVICE");
  }
  return predictors::CheckModel(model);
}

absl::Status CheckUsageTuple(const v1::Tuple& tuple) {
  ENCKE_ASSIGN(const auto usage, Unpack<v1::ContextUsage>(tuple));
  const auto is_time = [](double seconds) { return seconds >= 0 && seconds <= 1e9; };
  if (is_time(usage.busy_seconds()) && is_time(usage.launch_seconds()) && usage.load() >= 0 &&
      usage.load() <= 1 && predictors::IsValidWorkload(usage.workload()) &&
      schema::KindOfKey(tuple.key()) == schema::WorkKind::kReservation) {
    return absl::OkStatus();
  }
  return Invalid("a context's usage has the key of its reservation, and finite times");
}

absl::Status CheckWorkerTuple(const v1::Tuple& tuple) {
  const absl::string_view type = tuple.type();
  if (tuple.key().empty()) return Invalid("a `", type, "` tuple needs a key");
  if (type == schema::kReport) return Unpack<v1::Report>(tuple).status();
  if (type == schema::kModel) return CheckModelTuple(tuple);
  if (tuple.lease() == 0) return Invalid("a `", type, "` tuple needs a lease");
  if (type == schema::kDevice) return CheckDeviceTuple(tuple);
  if (type == schema::kCopy) return CheckCopyTuple(tuple);
  if (type == schema::kContextUsage) return CheckUsageTuple(tuple);
  if (type == schema::kLink) return CheckLinkTuple(tuple);
  if (type == schema::kTransfer) return Unpack<v1::Transfer>(tuple).status();
  if (type == schema::kInputWait) return Unpack<v1::Attempt>(tuple).status();
  return Unpack<v1::Worker>(tuple).status();
}

}  // namespace

bool IsPoolType(absl::string_view type) { return BrokerWrites(type) || WorkersWrite(type); }

absl::Status CheckPoolTupleAccess(const v1::Operation& operation, bool in_session) {
  if (operation.has_out()) {
    const v1::Tuple& tuple = operation.out().tuple();
    if (BrokerWrites(tuple.type())) return Reserved(tuple.type());
    if (!WorkersWrite(tuple.type())) return absl::OkStatus();
    return in_session ? CheckWorkerTuple(tuple) : Reserved(tuple.type());
  }
  if (!operation.has_in()) return absl::OkStatus();
  const absl::string_view type = operation.in().template_().type();
  const bool under_lease = operation.in().lease() != 0;
  if (in_session && (under_lease ? type == schema::kAssignment : WorkersWrite(type))) {
    return absl::OkStatus();
  }
  return IsPoolType(type) ? Reserved(type) : absl::OkStatus();
}

}  // namespace encke::broker
