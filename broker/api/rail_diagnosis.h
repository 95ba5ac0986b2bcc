// Why a rail between two workers has failed.
#pragma once

#include "encke/v1/rails.pb.h"

namespace encke::broker {

// Gives a trial that failed its likely cause, and advice.
void Diagnose(const v1::RailSurvey& from, const v1::RailSurvey& to, v1::RailTrial& trial);

}  // namespace encke::broker
