// The weight of each kind of work relative to a scalar add, and the defaults for what is unknown.
#pragma once

namespace encke::kernels::cost {

// These apply to each lane of a vector.
inline constexpr double kMultiplyAddWeight = 2;
inline constexpr double kApproximationWeight = 4;
inline constexpr double kDivisionWeight = 8;
inline constexpr double kRootWeight = 8;
inline constexpr double kTranscendentalWeight = 20;
// These apply once per call.
inline constexpr double kExchangeWeight = 4;
inline constexpr double kBarrierWeight = 10;
inline constexpr double kAtomicWeight = 20;

// An image's format comes with the job. The commonest have one float or four 8-bit channels.
inline constexpr double kPixelBytes = 4;

// The trip count of a loop that has no known bound.
inline constexpr double kGuessedTrips = 32;
// The cost of code that is undefined, recursive or beyond the limits of the analysis.
inline constexpr double kGuessedOperations = 100;

}  // namespace encke::kernels::cost
