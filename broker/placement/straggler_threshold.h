// When an attempt has run for so long that a second one, on another device, is worth starting.
#pragma once

#include <algorithm>

namespace encke::broker {

// `next_best_seconds` is by when the best other device should surely have finished the job. That
// caps the time, so a wrong choice costs little however wide or wrong the chosen device's interval
// is.
inline double StragglerThreshold(double transfer, double build, double run,
                                 double usual_build_seconds) {
  constexpr double kRuns = 2;
  // Builds and transfers have no intervals of their own, so their allowances are wider.
  constexpr double kBuilds = 4;
  constexpr double kTransfers = 10;
  // Stopping an attempt costs its executor and all that it has built, so the grace is several
  // builds.
  constexpr double kGraceBuilds = 10;
  constexpr double kLeastGraceSeconds = 0.01;
  constexpr double kMostGraceSeconds = 2;
  return kRuns * run + kBuilds * build + kTransfers * transfer +
         std::clamp(kGraceBuilds * usual_build_seconds, kLeastGraceSeconds, kMostGraceSeconds);
}

}  // namespace encke::broker
