// The run times of one kernel on one device, and what they predict.
#pragma once

#include <optional>

#include "encke/v1/device.pb.h"

namespace encke::predictors {

// Keeps the last 5 times of each of the last 32 workloads.
void Record(v1::Model& model, const v1::Workload& workload, double run_seconds,
            double build_seconds);

struct Recollection {
  double seconds;
  // The same workload has run; otherwise the time is scaled from the nearest that has.
  bool exact;
};

// Unset if the model is empty.
std::optional<Recollection> Recall(const v1::Model& model, const v1::Workload& workload);

}  // namespace encke::predictors
