#include "broker/api/lost_workers.h"

#include "base/clock.h"
#include "broker/changes.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr absl::Duration kListedAsLost = absl::Hours(1);
constexpr size_t kMaxLostWorkers = 256;

}  // namespace

LostWorkers::LostWorkers(Core& core) : space_(core.space()) {
  core.Subscribe([this](const tuplespace::Change& change) { Observe(change); });
}

// A worker's tuple and those of its devices end with one lease, in any order.
void LostWorkers::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() == schema::kWorker && Written(change)) workers_.erase(tuple.key());
  if (!Gone(change)) return;
  if (tuple.type() == schema::kDevice) {
    auto device = schema::Body<v1::Device>(tuple);
    if (space_.FindRef(schema::kWorker, device.worker())) return;
    for (v1::Runtime& runtime : *device.mutable_runtimes()) runtime.clear_capabilities();
    *workers_[device.worker()].add_devices() = device;
  } else if (tuple.type() == schema::kWorker && !schema::Body<v1::Worker>(tuple).leaving()) {
    v1::LostWorker& lost = workers_[tuple.key()];
    lost.set_name(tuple.key());
    lost.set_lost_unix_us(absl::ToUnixMicros(Now()));
  }
  if (workers_.size() > kMaxLostWorkers) Expire(Now());
}

void LostWorkers::Expire(absl::Time now) {
  const auto lost_at = [](const auto& entry) { return entry.second.lost_unix_us(); };
  std::erase_if(workers_, [&](const auto& entry) {
    return absl::FromUnixMicros(lost_at(entry)) < now - kListedAsLost;
  });
  if (workers_.size() > kMaxLostWorkers)
    workers_.erase(std::ranges::min_element(workers_, {}, lost_at));
}

google::protobuf::RepeatedPtrField<v1::LostWorker> LostWorkers::List(absl::Time now) {
  Expire(now);
  google::protobuf::RepeatedPtrField<v1::LostWorker> list;
  for (const auto& [name, lost] : workers_) *list.Add() = lost;
  return list;
}

}  // namespace encke::broker
