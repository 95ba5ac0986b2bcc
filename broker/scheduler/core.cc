#include "broker/scheduler/core.h"

#include "base/log.h"

namespace encke::broker {

Core::Core(tuplespace::Space& space, std::string store_secret)
    : space_(space), scheduler_(space, std::move(store_secret)) {
  Replay([this](const tuplespace::Change& change) { scheduler_.Observe(change); });
}

void Core::Replay(Observer observer) {
  space_.Replay(observer);
  Subscribe(std::move(observer));
}

void Core::Replay(const char* type, Observer observer) {
  v1::Template pattern;
  pattern.set_type(type);
  for (tuplespace::TuplePtr& tuple : space_.Read(pattern, SIZE_MAX)) {
    observer({v1::Change::WRITTEN, std::move(tuple)});
  }
  Subscribe([type = absl::string_view(type),
             observer = std::move(observer)](const tuplespace::Change& change) {
    if (change.tuple->type() == type) observer(change);
  });
}

const Scheduler& Core::Settle(absl::Time now) {
  do {
    while (!settled()) {
      observed_ = space_.change_count();
      for (const tuplespace::Change& change : space_.TakeChanges()) {
        for (const Observer& observer : observers_) observer(change);
      }
    }
    for (v1::Transaction& transaction : scheduler_.Step(now)) Commit(std::move(transaction));
  } while (!settled());
  return scheduler_;
}

void Core::Commit(v1::Transaction transaction) {
  const auto results = space_.Apply(std::move(transaction));
  if (!results.ok()) Log("the space refused the broker's own write: ", results.status().message());
}

}  // namespace encke::broker
