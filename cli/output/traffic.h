// How a transfer's bytes on each rail, and its failovers, are shown as text and as JSON.
#pragma once

#include <string>

#include "cli/output/json.h"
#include "encke/v1/job.pb.h"

namespace encke::cli {

std::string TrafficText(const v1::Traffic& traffic);
Json WithTraffic(Json json, const v1::Traffic& traffic);
Json RailObject(const v1::Traffic::Rail& rail);

}  // namespace encke::cli
