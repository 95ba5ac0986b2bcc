// Lists the pool's models, and imports runs into them from a trace.
#pragma once

#include <functional>

#include "broker/api/model_fitter.h"
#include "broker/scheduler/core.h"
#include "encke/v1/model.pb.h"

namespace encke::broker {

// Answers once the models on the page are fitted.
void ListModels(Core& core, ModelFitter& fitter, const v1::ListModelsRequest& request,
                std::function<void(const v1::ModelList&)> answer);
absl::StatusOr<v1::ImportModelsReply> ImportModels(Core& core,
                                                   const v1::ImportModelsRequest& request);

}  // namespace encke::broker
