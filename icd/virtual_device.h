// The one device that a program sees: the limits of the best that the pool has for it.
#pragma once

#include <string>
#include <vector>

#include "encke/v1/device.pb.h"
#include "icd/api.h"

namespace encke::icd {

class VirtualDevice {
 public:
  // There is at least one.
  explicit VirtualDevice(std::span<const v1::Device> eligible);

  const v1::Device& hardware() const { return hardware_; }
  const v1::Runtime& runtime() const { return runtime_; }
  // What sources are compiled for.
  const v1::VirtualDevice& features() const { return features_; }
  bool Has(const std::string& extension) const;
  // One of schema::kDeviceLimits.
  uint64_t Limit(cl_device_info name) const;
  const std::vector<cl_image_format>& image_formats() const { return image_formats_; }
  // The largest group that a kernel is said to take.
  uint64_t kernel_group_size() const;
  // Whether some eligible device has an OpenCL compiler.
  bool pool_compiles() const { return pool_compiles_; }
  bool pool_has_board() const { return pool_has_board_; }

 private:
  v1::Device hardware_;
  v1::Runtime runtime_;
  v1::VirtualDevice features_;
  std::vector<cl_image_format> image_formats_;
  bool pool_compiles_;
  bool pool_has_board_;
};

}  // namespace encke::icd
