// When an attempt counts as a straggler, so that a speculative attempt is worth starting.
#pragma once

#include <algorithm>

namespace encke::broker {

// In seconds. `run` is the upper end of the run's interval, or of the next best device's finish if
// that is less. That cap keeps a wrong choice cheap, however wide or wrong the interval is.
inline double StragglerThreshold(double transfer, double build, double run,
                                 double usual_build_seconds) {
  constexpr double kRuns = 2;
  // Builds and transfers have no intervals of their own, so their allowances are wider.
  constexpr double kBuilds = 4;
  constexpr double kTransfers = 10;
  // Stopping an attempt kills its executor and loses its builds, so the grace is several builds.
  constexpr double kGraceBuilds = 10;
  constexpr double kLeastGraceSeconds = 0.01;
  constexpr double kMostGraceSeconds = 2;
  return kRuns * run + kBuilds * build + kTransfers * transfer +
         std::clamp(kGraceBuilds * usual_build_seconds, kLeastGraceSeconds, kMostGraceSeconds);
}

}  // namespace encke::broker
