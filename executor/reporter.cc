#include "executor/reporter.h"

#include "base/clock.h"
#include "encke/internal/executor.pb.h"

namespace encke::executor {
namespace {

constexpr absl::Duration kProgressTimeout = absl::Minutes(1);

}  // namespace

// A lost worker is noticed when Done is sent, so errors are dropped here.
void Reporter::Preparing() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(preparing_, true)) return;
  internal::Progress progress;
  progress.set_preparing(true);
  channel_.Send(progress, After(kProgressTimeout)).IgnoreError();
}

void Reporter::Started() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(preparing_, false)) return;
  internal::Progress progress;
  progress.set_started(true);
  channel_.Send(progress, After(kProgressTimeout)).IgnoreError();
}

}  // namespace encke::executor
