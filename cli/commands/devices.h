// `encke devices` lists the pool's devices. `drain` and `resume` print the same report.
#pragma once

#include <string>
#include <vector>

#include "cli/output/json.h"
#include "encke/v1/device.pb.h"

namespace encke::cli {

std::string DevicesTable(const std::vector<v1::Device>& devices,
                         const std::vector<v1::LostWorker>& lost = {});
std::string DevicesJson(const std::vector<v1::Device>& devices,
                        const std::vector<v1::LostWorker>& lost = {});
Json LostWorkerObject(const v1::LostWorker& worker);

}  // namespace encke::cli
