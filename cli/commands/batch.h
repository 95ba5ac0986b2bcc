// What `wait`, `cancel` and `forget` do with --batch. batch.cc also has `batches` and `retry`.
#pragma once

#include "cli/commands/common.h"

namespace encke::cli {

Outcome ChangeBatch(const CommonFlags& common, const std::string& name,
                    v1::ChangeBatchRequest::Action action);
// With a `folder`, it saves each job's outputs there as the job ends.
Outcome WaitForBatch(const CommonFlags& common, const std::string& name, const OptionalText& folder,
                     absl::Duration timeout);

}  // namespace encke::cli
