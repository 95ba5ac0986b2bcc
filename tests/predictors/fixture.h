// A fixture that records runs in a ModelSet and asks it for predictions.
#pragma once

#include <map>
#include <random>

#include "predictors/model_set.h"
#include "predictors/record.h"
#include "tests/support/support.h"

namespace encke::predictors {

inline v1::Workload Launch(uint64_t items, const std::vector<int64_t>& scalars = {}) {
  v1::Workload workload;
  workload.set_work_items(items);
  workload.mutable_scalars()->Add(scalars.begin(), scalars.end());
  return workload;
}

inline v1::Workload Counted(uint64_t items, double operations_each) {
  v1::Workload workload = Launch(items);
  workload.set_operations(items * operations_each);
  return workload;
}

// Devices whose names start with the same letter are identical.
inline DeviceSpec Device(const std::string& id, double operations_per_second = 0) {
  auto device = testing::Proto<v1::Device>("kind: GPU compute_units: 8");
  device.set_id(id);
  device.set_name(id.substr(0, 1));
  if (operations_per_second == 0) return DeviceSpec::Of(device);
  v1::Calibration& rates = *device.mutable_calibration() = testing::Proto<v1::Calibration>(R"(
      launch_seconds: 1e-5 memory_bytes_per_second: 1e10 transfer_bytes_per_second: 1e9
      build_seconds: 0.5 shape_build_seconds: 0.1)");
  rates.set_operations_per_second(operations_per_second);
  rates.set_serial_operations_per_second(operations_per_second / 1000);
  return DeviceSpec::Of(device);
}

class PredictionTest : public ::testing::Test {
 protected:
  v1::Model& ModelOf(const std::string& kernel, const DeviceSpec& spec) {
    v1::Model& model = models_[kernel + "@" + spec.id];
    model.set_kernel(kernel);
    model.set_device(spec.id);
    model.set_hardware(spec.hardware);
    model_set_.AddDevice(spec);
    return model;
  }

  void Ran(const DeviceSpec& spec, const v1::Workload& workload, double seconds,
           const std::string& kernel = "k") {
    Record(ModelOf(kernel, spec), workload, seconds);
    model_set_.Learn(ModelOf(kernel, spec));
  }

  Prediction On(const DeviceSpec& spec, const v1::Workload& workload,
                const std::string& kernel = "k") {
    return model_set_.Predict(kernel, spec, Size::Of(workload), absl::InfiniteFuture());
  }

  // The predicted time on device a, divided by the true time.
  double Ratio(const v1::Workload& workload, double truth) {
    return On(a_, workload).seconds / truth;
  }

  double Noise(double deviation) { return std::exp(deviation * normal_(random_)); }
  int64_t Between(double least, double most) {
    return least * std::pow(most / least, std::uniform_real_distribution()(random_));
  }

  const DeviceSpec a_ = Device("a");
  ModelSet model_set_;
  std::map<std::string, v1::Model> models_;
  std::mt19937 random_{1};
  std::normal_distribution<> normal_;
};

}  // namespace encke::predictors
