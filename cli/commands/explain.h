// `encke explain` shows the placement decisions for a job. `encke run --dry-run` prints the same
// report, for an explanation that has no job.
#pragma once

#include <string>

#include "encke/v1/broker.pb.h"

namespace encke::cli {

std::string ExplanationText(const v1::Explanation& explanation);
std::string ExplanationJson(const v1::Explanation& explanation);

}  // namespace encke::cli
