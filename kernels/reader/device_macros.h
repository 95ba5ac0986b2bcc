// Macros that each device's compiler defines in its own way.
#pragma once

#include <string>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

// Defined in a program whose macros are those of its KernelSource.device.
inline constexpr char kVirtualDeviceMacro[] = "__ENCKE__";

// Whether a conditional depends on a device macro, so that devices may compile different code.
bool TestsDevice(const ScanResult& names);

enum class AssumedDevice { kPlainDevice, kEveryFeature };

// Returns directives that pin the OpenCL device macros that the source tests to `device`'s values.
std::string PinDeviceMacros(const v1::KernelSource& source, const ScanResult& names,
                            AssumedDevice device);
// Likewise for the source's own `device`.
std::string PinVirtualDevice(const v1::KernelSource& source, const ScanResult& names);

}  // namespace encke::kernels
