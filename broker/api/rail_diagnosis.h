// Diagnoses why a rail between two workers has failed.
#pragma once

#include "encke/v1/rails.pb.h"

namespace encke::broker {

// If the trial failed, sets its likely cause and the advice.
void Diagnose(const v1::RailSurvey& from, const v1::RailSurvey& to, v1::RailTrial& trial);

}  // namespace encke::broker
