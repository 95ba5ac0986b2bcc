// What a device must do before it can run a kernel: build it, and on an FPGA load it.
#pragma once

#include <string>

#include "predictors/model_set.h"

namespace encke::predictors {

// What an executor spent before a run.
struct Preparation {
  // It did not have the kernel.
  bool cold;
  // An FPGA held another kernel.
  bool reconfigured;
  double seconds;
};

// Returns whether that changes what the next run is predicted to need.
bool RecordPreparation(v1::Model& model, const v1::Workload& workload, Preparation preparation);

// In seconds.
struct Setup {
  // Paid once for the kernel, and once for each shape of launch.
  double build = 0;
  double shape = 0;
  // Paid by an FPGA whenever it held another kernel.
  double reconfigure = 0;
};

// Builds are each user's own, so for a `new_user` the model's count for nothing.
Setup PredictSetup(const ModelSet& models, const std::string& kernel, const DeviceSpec& spec,
                   uint32_t shape, bool new_user = false);

// For a prebuilt binary on an FPGA, where there is nothing to build.
Setup PredictLoading(const ModelSet& models, const std::string& kernel, const DeviceSpec& spec);

}  // namespace encke::predictors
