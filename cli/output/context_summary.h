// A context, as the commands show it.
#pragma once

#include <string>
#include <vector>

#include "cli/output/json.h"
#include "cli/output/table.h"
#include "encke/v1/context.pb.h"

namespace encke::cli {

// Its kernels' names, or what it is for.
std::string ContextKernels(const v1::Context& context);
// With a header.
std::vector<Row> ContextRows(const std::vector<v1::Context>& contexts, bool with_users);
// Two lines: its state and place, and its counts.
std::string ContextHeadline(const v1::Context& context);
Json ContextObject(const v1::Context& context);

}  // namespace encke::cli
