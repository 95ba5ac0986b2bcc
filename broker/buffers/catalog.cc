#include "broker/buffers/catalog.h"

#include <algorithm>
#include <cmath>

#include "broker/changes.h"
#include "broker/requests.h"
#include "encke/v1/broker.pb.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr size_t kMaxSources = 4;
constexpr size_t kMaxAbandoned = 65536;

const BufferCatalog::Keys& MembersAt(const BufferCatalog::Index& index, const std::string& key) {
  static const BufferCatalog::Keys none;
  const auto found = index.find(key);
  return found == index.end() ? none : found->second;
}

void EraseMember(BufferCatalog::Index& index, const std::string& key, const std::string& member) {
  const auto found = index.find(key);
  if (found == index.end()) return;
  found->second.erase(member);
  if (found->second.empty()) index.erase(found);
}

}  // namespace

std::string KeyOf(const v1::Buffer& buffer) { return schema::JobKey(buffer.user(), buffer.id()); }

void BufferCatalog::ObserveRetry(const tuplespace::Change& change) {
  if (!Written(change) && !Left(change)) return;
  for (const std::string& input : InputsOf(SharedBody<v1::Request>(change.tuple))) {
    auto& retries = retries_by_input_[input];
    retries += Written(change) ? 1 : -1;
    if (retries > 0) continue;
    retries_by_input_.erase(input);
    maybe_unneeded_.insert(input);
  }
}

void BufferCatalog::Observe(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() == schema::kRetry) return ObserveRetry(change);
  if (!Written(change) && !Left(change)) return;
  if (tuple.type() == schema::kBuffer) {
    ObserveBuffer(change);
  } else if (tuple.type() == schema::kCopy) {
    ObserveCopy(change);
  } else if (tuple.type() == schema::kWorker) {
    if (Written(change)) {
      workers_[tuple.key()] = schema::Body<v1::Worker>(tuple);
      tokens_[tuple.key()] = schema::TextField(tuple, schema::kTokenField);
    } else if (Gone(change)) {
      workers_.erase(tuple.key());
      tokens_.erase(tuple.key());
    }
  } else if (tuple.type() == schema::kBroker) {
    mirrored_ = schema::Body<v1::BrokerDescription>(tuple).mirrored();
  } else if (tuple.type() == schema::kMirror) {
    if (Written(change)) in_store_.insert(tuple.key());
    if (Gone(change)) in_store_.erase(tuple.key());
    if (const v1::Buffer* buffer = FindByName(tuple.key())) MarkDirty(KeyOf(*buffer));
  } else if (tuple.type() == schema::kLink) {
    if (Left(change)) link_speeds_.erase(tuple.key());
    if (!Written(change)) return;
    const auto link = schema::Body<v1::Link>(tuple);
    link_speeds_[tuple.key()] = link.bytes_per_second();
    if (link.from() == schema::kOutside) latest_outside_speed_ = link.bytes_per_second();
  }
}

void BufferCatalog::ObserveBuffer(const tuplespace::Change& change) {
  const std::string& key = change.tuple->key();
  if (Written(change)) {
    const v1::Buffer& buffer = buffers_[key] = schema::Body<v1::Buffer>(*change.tuple);
    if (buffer.array().has_buffer()) key_by_name_[buffer.array().buffer()] = key;
    maybe_unneeded_.insert(key);
  } else {
    key_by_name_.erase(buffers_.extract(key).mapped().array().buffer());
  }
  MarkDirty(key);
}

void BufferCatalog::ObserveCopy(const tuplespace::Change& change) {
  if (!Written(change) && !Gone(change)) return;
  const auto copy = schema::Body<v1::Copy>(*change.tuple);
  on_disk_.erase(change.tuple->key());
  if (Written(change) && copy.on_disk()) on_disk_.insert(change.tuple->key());
  const bool existed = workers_by_name_.contains(copy.name());
  if (Written(change)) {
    workers_by_name_[copy.name()].insert(copy.worker());
    names_by_worker_[copy.worker()].insert(copy.name());
  } else {
    EraseMember(workers_by_name_, copy.name(), copy.worker());
    EraseMember(names_by_worker_, copy.worker(), copy.name());
  }
  const v1::Buffer* buffer = FindByName(copy.name());
  if (buffer != nullptr && existed != workers_by_name_.contains(copy.name()))
    MarkDirty(KeyOf(*buffer));
}

void BufferCatalog::RemoveConsumer(const std::string& key, const std::string& consumer) {
  EraseMember(consumers_, key, consumer);
  maybe_unneeded_.insert(key);
}

void BufferCatalog::NoteAbandoned(const std::string& key) {
  if (const auto [place, added] = abandoned_.insert(key); added)
    abandoned_in_order_.push_back(place);
  if (abandoned_.size() <= kMaxAbandoned) return;
  abandoned_.erase(abandoned_in_order_.front());
  abandoned_in_order_.pop_front();
}

BufferCatalog::Keys BufferCatalog::TakeDirtyConsumers() {
  Keys consumers;
  for (const std::string& key : std::exchange(dirty_buffers_, {})) {
    const Keys& members = MembersAt(consumers_, key);
    consumers.insert(members.begin(), members.end());
  }
  return consumers;
}

const v1::Buffer* BufferCatalog::Find(const std::string& key) const {
  const auto found = buffers_.find(key);
  return found == buffers_.end() ? nullptr : &found->second;
}

const v1::Buffer* BufferCatalog::FindByName(const std::string& name) const {
  const auto found = key_by_name_.find(name);
  return found == key_by_name_.end() ? nullptr : Find(found->second);
}

const BufferCatalog::Keys& BufferCatalog::ConsumersOf(const v1::Buffer& buffer) const {
  return MembersAt(consumers_, KeyOf(buffer));
}

bool BufferCatalog::IsNeeded(const v1::Buffer& buffer) const {
  if (buffer.held()) return true;
  const std::string key = KeyOf(buffer);
  return consumers_.contains(key) || retries_by_input_.contains(key);
}

v1::Buffer::State BufferCatalog::StateOf(const v1::Buffer& buffer) const {
  if (!WorkersWith(buffer).empty()) return v1::Buffer::READY;
  if (!buffer.maker().empty()) return v1::Buffer::PENDING;
  if (IsInStore(buffer)) return v1::Buffer::STORED;
  return buffer.made() ? v1::Buffer::LOST : v1::Buffer::FAILED;
}

bool BufferCatalog::NeedsStoring(const v1::Buffer& buffer) const {
  return mirrored_ && buffer.durable() && !IsInStore(buffer) && IsNeeded(buffer) &&
         !WorkersWith(buffer).empty();
}

v1::Buffer BufferCatalog::Describe(const v1::Buffer& buffer) const {
  v1::Buffer described = buffer;
  described.set_state(StateOf(buffer));
  for (const std::string& worker : WorkersWith(buffer)) described.add_workers(worker);
  return described;
}

const BufferCatalog::Keys& BufferCatalog::WorkersWith(const v1::Buffer& buffer) const {
  return MembersAt(workers_by_name_, buffer.array().buffer());
}

bool BufferCatalog::IsDraining(const tuplespace::Space& space, const std::string& worker) const {
  const auto found = workers_.find(worker);
  return (found != workers_.end() && found->second.leaving()) || space.Find(schema::kDrain, worker);
}

bool BufferCatalog::IsSafeOn(const v1::Buffer& buffer, const std::string& worker) const {
  return buffer.durable() ? on_disk_.contains(schema::CopyKey(buffer.array().buffer(), worker))
                          : WorkersWith(buffer).contains(worker);
}

const BufferCatalog::Keys& BufferCatalog::NamesOn(const std::string& worker) const {
  return MembersAt(names_by_worker_, worker);
}

double BufferCatalog::BytesPerSecond(const std::string& from, const std::string& to) const {
  if (from == to) return INFINITY;
  // Until a link is measured in this direction, the reverse direction is the best guess.
  for (const std::string& key : {schema::LinkKey(from, to), schema::LinkKey(to, from)}) {
    if (const auto found = link_speeds_.find(key); found != link_speeds_.end())
      return found->second;
  }
  return predictors::kLinkBytesPerSecond;
}

double BufferCatalog::FetchSeconds(const v1::Buffer& buffer, const std::string& worker) const {
  const Keys& workers = WorkersWith(buffer);
  if (workers.contains(worker)) return 0;
  double speed = workers.empty() ? predictors::kLinkBytesPerSecond : 0;
  for (const std::string& from : workers) speed = std::max(speed, BytesPerSecond(from, worker));
  return predictors::kFetchLatencySeconds +
         static_cast<double>(buffer.array().size_bytes()) / speed;
}

double BufferCatalog::OutsideSeconds(uint64_t bytes, const std::string& worker) const {
  if (bytes == 0) return 0;
  const auto measured = link_speeds_.find(schema::LinkKey(schema::kOutside, worker));
  const double speed = measured == link_speeds_.end() ? latest_outside_speed_ : measured->second;
  return predictors::kFetchLatencySeconds + static_cast<double>(bytes) / speed;
}

v1::BufferLocations BufferCatalog::Locate(const v1::Buffer& buffer,
                                          const std::string& worker) const {
  std::vector<std::string> nearest(WorkersWith(buffer).begin(), WorkersWith(buffer).end());
  std::ranges::stable_sort(nearest, std::greater(),
                           [&](const std::string& from) { return BytesPerSecond(from, worker); });
  nearest.resize(std::min(nearest.size(), kMaxSources));
  v1::BufferLocations locations;
  *locations.mutable_array() = buffer.array();
  for (const std::string& from : nearest) {
    const auto found = workers_.find(from);
    if (found == workers_.end()) continue;
    v1::BufferLocations::Source& source = *locations.add_sources();
    source.set_worker(from);
    *source.mutable_endpoint() = trust::WithGrants(
        found->second.endpoint(), {{.buffer = buffer.array().buffer(), .get = true}});
  }
  return locations;
}

void BufferCatalog::AddGrant(trust::GrantSpec spec, const std::string& worker, Grants& to) const {
  const auto token = tokens_.find(worker);
  if (token == tokens_.end()) return;
  spec.token = token->second;
  *to.Add() = trust::Seal(spec, store_secret_);
}

void BufferCatalog::GrantStore(const v1::Request& request, const std::string& worker,
                               v1::JobAssignment& assignment) const {
  if (store_secret_.empty()) return;
  Grants& to = *assignment.mutable_store_grants();
  const std::string prefix = trust::BufferPrefix(request.user());
  AddGrant({.buffer = prefix + schema::kBinaryPrefix, .prefix = true, .get = true}, worker, to);
  if (!request.staged()) return;
  // The grant is for a prefix, since the worker chooses the outputs' names.
  AddGrant({.buffer = prefix, .prefix = true, .put = true}, worker, to);
  for (const v1::Binding& binding : request.call().bindings()) {
    if (!binding.buffer().has_buffer()) continue;
    AddGrant({.buffer = binding.buffer().buffer(), .get = true}, worker, to);
  }
}

void BufferCatalog::GrantStore(const std::string& worker,
                               v1::ReservationAssignment& assignment) const {
  if (store_secret_.empty()) return;
  AddGrant({.buffer = trust::BufferPrefix(assignment.user()) + schema::kBinaryPrefix,
            .prefix = true,
            .get = true},
           worker, *assignment.mutable_store_grants());
}

void BufferCatalog::GrantStore(v1::MoveAssignment& assignment) const {
  if (store_secret_.empty()) return;
  const v1::Move& move = assignment.move();
  const v1::Array& array = assignment.has_source() ? assignment.source().array() : move.array();
  AddGrant({.buffer = array.buffer(), .get = true, .put = true}, move.worker(),
           *assignment.mutable_store_grants());
}

}  // namespace encke::broker
