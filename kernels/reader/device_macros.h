// Macros that each device's compiler defines in its own way.
#pragma once

#include <string>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

// Whether a conditional depends on one, so that devices may compile different code.
bool TestsDevice(const Scan& names);

enum class Assumed { kPlainDevice, kEveryFeature };

// Directives that give the OpenCL device macros which the source tests the same value everywhere.
std::string PinDeviceMacros(const v1::KernelSource& source, const Scan& names, Assumed device);

}  // namespace encke::kernels
