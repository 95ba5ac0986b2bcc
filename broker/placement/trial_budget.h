// How much of a kernel's total time trials may take, be they of devices or of configurations.
#pragma once

namespace encke::broker {

// For trials of what is only possibly faster.
inline constexpr double kTrialShare = 0.1;
// For trying again what has been tried, in case it has changed.
inline constexpr double kRepeatedTrialShare = 0.02;

}  // namespace encke::broker
