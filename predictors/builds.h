// Predicts the setup before a kernel can run: building it and, on an FPGA, reconfiguring.
#pragma once

#include <string>

#include "predictors/model_set.h"

namespace encke::predictors {

// The setup that an executor performed before one run.
struct Preparation {
  // The executor did not have the kernel in memory.
  bool cold;
  // An FPGA held another kernel.
  bool reconfigured;
  double seconds;
};

// Returns whether the predicted setup of the next run has changed.
bool RecordPreparation(v1::Model& model, const v1::Workload& workload, Preparation preparation);

// In seconds.
struct Setup {
  // Paid once for the kernel, and once for each shape of launch.
  double build = 0;
  double shape = 0;
  // Paid by an FPGA whenever it held another kernel.
  double reconfigure = 0;
};

// Users do not share builds, so for a `new_user` the kernel counts as not yet built.
Setup PredictSetup(const ModelSet& models, const std::string& kernel, const DeviceSpec& spec,
                   uint32_t shape, bool new_user = false);

// For a prebuilt binary on an FPGA, where there is nothing to build.
Setup PredictLoading(const ModelSet& models, const std::string& kernel, const DeviceSpec& spec);

}  // namespace encke::predictors
