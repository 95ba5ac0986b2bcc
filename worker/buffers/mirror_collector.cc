#include "worker/buffers/mirror_collector.h"

#include "base/clock.h"
#include "proto/schema.h"

namespace encke::worker {

MirrorCollector::MirrorCollector(rpc::Loop& loop, BrokerSession& session,
                                 storage::DiskStore& mirrors, const BufferOwners& owners)
    : session_(session), mirrors_(mirrors), owners_(owners), timer_(loop, [this] { Begin(); }) {
  timer_.Set(After(storage::OrphanTracker::kSweepEvery));
}

void MirrorCollector::Begin() {
  unchecked_ = mirrors_.List();
  unreferenced_.clear();
  CheckNextBatch();
}

void MirrorCollector::CheckNextBatch() {
  if (unchecked_.empty()) {
    std::erase_if(unreferenced_,
                  [this](const std::string& name) { return owners_.IsForeign(name); });
    for (const std::string& buffer : orphans_.Sweep(unreferenced_, Now())) mirrors_.Remove(buffer);
    return timer_.Set(After(storage::OrphanTracker::kSweepEvery));
  }
  constexpr size_t kMirrorsPerRead = 512;
  const size_t rest = unchecked_.size() - std::min(unchecked_.size(), kMirrorsPerRead);
  v1::Transaction read;
  for (size_t i = rest; i < unchecked_.size(); ++i) {
    schema::AddRead(read, schema::kMirror, unchecked_[i]).set_optional(true);
  }
  session_.Transact(std::move(read), [this, rest](const v1::SessionEvent& event) {
    size_t asked = rest;
    for (const v1::Tuples& found : event.reply().results()) {
      if (asked < unchecked_.size() && found.tuples().empty())
        unreferenced_.push_back(unchecked_[asked]);
      ++asked;
    }
    unchecked_.resize(rest);
    CheckNextBatch();
  });
}

}  // namespace encke::worker
