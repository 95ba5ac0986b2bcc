// What a job is predicted to cost on one candidate.
#pragma once

#include <algorithm>
#include <cmath>

#include "broker/placement/candidate.h"
#include "predictors/builds.h"

namespace encke::broker {

// In seconds.
struct CostEstimate : Candidate {
  double wait;
  // The transfers that do not overlap the wait, plus the worker's handling of the launch.
  double transfer;
  // For all the job's launches together.
  predictors::Prediction run;
  // Leaves out any build or reconfiguration that an earlier job in the device's queue will do.
  predictors::Setup setup;
  double overlapped = 0;
  // The size of the inputs that must be fetched from other workers.
  uint64_t remote_bytes = 0;
  // The device cannot take the job yet, since another device is still producing an input.
  bool lacks_input = false;
  // The job's user, if the device has built the kernel only for other users.
  const std::string* new_user = nullptr;
  // Why the candidate was chosen, if not for the earliest finish.
  const char* special_reason = nullptr;
  // Set if its `best` is to run in place of the job's first configuration.
  const v1::TuningModel::Problem* tuned = nullptr;

  const std::string& kernel() const {
    return tuned != nullptr ? tuned->best().configuration().kernel() : variant->kernel;
  }
  double build() const { return setup.build + setup.shape + setup.reconfigure; }
  // How long the job occupies the device.
  double hold() const { return transfer + build() + run.seconds; }
  double finish() const { return wait + transfer + build() + run.seconds; }
  // The mean exceeds finish(), since an uncertain run time is log-normal and so skewed upwards.
  double mean_finish() const {
    return finish() +
           run.seconds * std::expm1(std::min(run.uncertainty * run.uncertainty / 2, 3.0));
  }
  double high_finish() const { return finish() + run.high - run.seconds; }
};

}  // namespace encke::broker
