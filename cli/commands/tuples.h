// `encke tuples` writes, reads, takes and watches tuples, and manages leases and transactions.
#pragma once

#include <string>
#include <vector>

#include "encke/v1/tuples.pb.h"

namespace encke::cli {

std::string TuplesJson(const std::vector<v1::Tuple>& tuples);

}  // namespace encke::cli
