// What tuning has found, as text and as JSON.
#pragma once

#include <string>
#include <vector>

#include "cli/output/json.h"
#include "encke/v1/tuning.pb.h"

namespace encke::cli {

// "1.60 times as fast in its trial".
std::string GainText(double gain);
std::string TrialText(const v1::Trial& trial);
Json TrialObject(const v1::Trial& trial);

// The fastest configurations and the first, and then those that were dropped.
std::string ConfigurationsTable(const v1::TuningModel::Problem& problem);
// A row for each problem of each model.
std::string TuningModelsTable(const std::vector<v1::TuningModel>& models);
Json TuningModelObject(const v1::TuningModel& model);

}  // namespace encke::cli
