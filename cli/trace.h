// Jobs as Perfetto and Chrome's tracing show them: a process for each worker, a thread for each
// device, and a track for each job's whole life.
#pragma once

#include <string>
#include <vector>

#include "encke/v1/broker.pb.h"

namespace encke::cli {

// In the Trace Event Format.
std::string TraceEvents(const std::vector<v1::Explanation>& histories);

}  // namespace encke::cli
