#pragma once

#include <string>

#include "encke/v1/overview.pb.h"

namespace encke::broker {

// In Prometheus's text format.
std::string MetricsText(const v1::PoolOverview& pool);

}  // namespace encke::broker
