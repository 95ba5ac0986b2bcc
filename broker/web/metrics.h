#pragma once

#include <string>

#include "encke/v1/overview.pb.h"

namespace encke::broker {

// The pool's metrics, in Prometheus's text format.
std::string MetricsText(const v1::PoolOverview& pool);

}  // namespace encke::broker
