// Puts commands' times on the host's clock, which stays the same when a context changes its device.
#pragma once

#include "icd/event.h"

namespace encke::icd {

cl_ulong HostNanoseconds();

// A kernel lasts as long as its device measured. On an idle device, its way there is taken to be as
// long as its answer's way back. A transfer lasts until the client learned of its end, less the
// kernels that it learned of with it.
class Timeline {
 public:
  // Sets the start and the end of those that are profiled. All have just succeeded, in this order.
  void Place(std::span<const EventPtr> ended);

 private:
  cl_ulong latest_end_ = 0;
};

}  // namespace encke::icd
