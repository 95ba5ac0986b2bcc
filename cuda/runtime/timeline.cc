#include "cuda/runtime/timeline.h"

#include "base/clock.h"

namespace encke::cudart {

void Timeline::AddLaunch(const client::Event& launch) {
  // Until the first mark, nobody needs the time.
  if (now_ == absl::InfinitePast() && unfinished_.empty()) return;
  Advance();
  unfinished_.push_back({launch});
}

std::shared_ptr<const Mark> Timeline::AddMark(std::optional<client::Event> latest_command) {
  Advance();
  auto mark = std::make_shared<Mark>(Mark{latest_command, Now()});
  unfinished_.push_back({std::move(latest_command), mark});
  return mark;
}

void Timeline::Advance() {
  for (; !unfinished_.empty(); unfinished_.pop_front()) {
    const auto& [command, mark] = unfinished_.front();
    if (command && !command->done()) return;
    if (mark == nullptr) {
      const auto times = command->device_times();
      if (times) now_ += absl::Nanoseconds(times->end_ns - times->start_ns);
      continue;
    }
    // A command that failed was never reported.
    const absl::Time seen = command ? command->report().seen : absl::InfiniteFuture();
    // Programs divide by the time between two events, so it is never 0.
    now_ = mark->time = std::max(
        {mark->time, now_ + absl::Nanoseconds(500), seen == absl::InfiniteFuture() ? now_ : seen});
  }
}

}  // namespace encke::cudart
