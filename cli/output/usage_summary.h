// How the use of the pool by each user is shown, by `usage` and by `top`.
#pragma once

#include <vector>

#include "cli/output/json.h"
#include "cli/output/table.h"
#include "encke/v1/usage.pb.h"

namespace encke::cli {

// With a header, and the user with the most device time first.
std::vector<Row> UsageRows(const google::protobuf::RepeatedPtrField<v1::UserUsage>& users);
Json UsageObject(const v1::UserUsage& usage);

}  // namespace encke::cli
