#include "executor/reporter.h"

#include "base/clock.h"
#include "encke/internal/executor.pb.h"

namespace encke::executor {

void Reporter::SetPreparing(bool preparing) {
  constexpr absl::Duration kProgressTimeout = absl::Minutes(1);
  const std::lock_guard lock(mutex_);
  if (std::exchange(preparing_, preparing) == preparing) return;
  internal::Progress progress;
  preparing ? progress.set_preparing(true) : progress.set_started(true);
  // A lost worker is noticed when Done is sent, so errors are dropped here.
  channel_.Send(progress, After(kProgressTimeout)).IgnoreError();
}

}  // namespace encke::executor
