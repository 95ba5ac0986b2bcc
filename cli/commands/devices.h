// `encke devices` lists the pool's devices. `drain` and `resume` print the same report.
#pragma once

#include <string>
#include <vector>

#include "encke/v1/device.pb.h"

namespace encke::cli {

std::string DevicesTable(const std::vector<v1::Device>& devices);
std::string DevicesJson(const std::vector<v1::Device>& devices);

}  // namespace encke::cli
