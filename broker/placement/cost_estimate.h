// What a job is predicted to cost on one device, with one of its implementations.
#pragma once

#include <algorithm>
#include <cmath>

#include "broker/placement/candidate.h"
#include "predictors/builds.h"

namespace encke::broker {

// In seconds.
struct CostEstimate : Candidate {
  double wait;
  // Beyond what moves during the wait, and with the worker's handling of the launch.
  double transfer;
  // Of all the job's launches.
  predictors::Prediction run;
  // Without what an earlier job in the device's queue will have done.
  predictors::Setup setup;
  double overlapped = 0;
  // Of inputs that are on other workers.
  uint64_t remote_bytes = 0;
  // It cannot have the job yet, since another device is to make an input.
  bool lacks_input = false;
  // Its user, if the device has built the kernel only for others.
  const std::string* new_user = nullptr;
  // Why it was chosen, if not for the earliest finish.
  const char* special_reason = nullptr;

  double build() const { return setup.build + setup.shape + setup.reconfigure; }
  // For how long it holds the device.
  double hold() const { return transfer + build() + run.seconds; }
  double finish() const { return wait + transfer + build() + run.seconds; }
  // What it is on average, since a time in doubt is sooner far longer than far shorter.
  double mean_finish() const {
    return finish() +
           run.seconds * std::expm1(std::min(run.uncertainty * run.uncertainty / 2, 3.0));
  }
  double high_finish() const { return finish() + run.high - run.seconds; }
};

}  // namespace encke::broker
