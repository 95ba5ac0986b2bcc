// Showing the pool's models, and adding to them from a trace.
#pragma once

#include "absl/status/statusor.h"
#include "broker/core.h"
#include "encke/v1/model.pb.h"

namespace encke::broker {

v1::ModelList ListModels(Core& core, const v1::ListModelsRequest& request);
absl::StatusOr<v1::ImportModelsReply> ImportModels(Core& core,
                                                   const v1::ImportModelsRequest& request);

}  // namespace encke::broker
