#include "broker/contexts/program_history.h"

#include <algorithm>

namespace encke::broker {
namespace {

constexpr size_t kMaxPrograms = 4096;

}  // namespace

void ProgramHistory::Note(const v1::Context& ended) {
  if (ended.request().program().empty() || ended.usage().launch_seconds() <= 0) return;
  v1::Context& run = runs_[{ended.user(), ended.request().program()}];
  if (run.closed_unix_us() > ended.closed_unix_us()) return;
  run.set_id(ended.id());
  run.set_closed_unix_us(ended.closed_unix_us());
  run.set_busy_seconds(ended.busy_seconds());
  *run.mutable_usage() = ended.usage();
  if (runs_.size() <= kMaxPrograms) return;
  const auto closed = [](const auto& entry) { return entry.second.closed_unix_us(); };
  runs_.erase(std::ranges::min_element(runs_, {}, closed));
}

const v1::Context* ProgramHistory::EarlierRunOf(const v1::Context& context) const {
  const auto found = runs_.find({context.user(), context.request().program()});
  return found == runs_.end() || context.launches() > 0 ? nullptr : &found->second;
}

}  // namespace encke::broker
