#include "worker/buffers/mirror_collector.h"

#include "base/clock.h"
#include "proto/schema.h"

namespace encke::worker {
namespace {

constexpr size_t kMirrorsPerRead = 512;

}  // namespace

MirrorCollector::MirrorCollector(rpc::Loop& loop, BrokerSession& session,
                                 storage::DiskStore& mirrors, const BufferOwners& owners)
    : session_(session), mirrors_(mirrors), owners_(owners), timer_(loop, [this] { Begin(); }) {
  timer_.Set(After(storage::OrphanTracker::kSweepEvery));
}

void MirrorCollector::Begin() {
  unasked_ = mirrors_.List();
  unnamed_.clear();
  AskAboutNext();
}

void MirrorCollector::AskAboutNext() {
  if (unasked_.empty()) {
    std::erase_if(unnamed_, [this](const std::string& name) { return owners_.IsForeign(name); });
    for (const std::string& buffer : orphans_.Sweep(unnamed_, Now())) mirrors_.Remove(buffer);
    return timer_.Set(After(storage::OrphanTracker::kSweepEvery));
  }
  const size_t rest = unasked_.size() - std::min(unasked_.size(), kMirrorsPerRead);
  v1::Transaction look;
  for (size_t i = rest; i < unasked_.size(); ++i) {
    schema::AddRead(look, schema::kMirror, unasked_[i]);
    look.mutable_operations()->rbegin()->mutable_rd()->set_optional(true);
  }
  session_.Transact(std::move(look), [this, rest](const v1::SessionEvent& event) {
    size_t asked = rest;
    for (const v1::Tuples& found : event.reply().results()) {
      if (asked < unasked_.size() && found.tuples().empty()) unnamed_.push_back(unasked_[asked]);
      ++asked;
    }
    unasked_.resize(rest);
    AskAboutNext();
  });
}

}  // namespace encke::worker
