// What each kind of work counts for, where an add of scalars is 1, and what is assumed in doubt.
#pragma once

namespace encke::kernels::cost {

// For each lane.
inline constexpr double kMultiplyAddWeight = 2;
inline constexpr double kApproximationWeight = 4;
inline constexpr double kDivisionWeight = 8;
inline constexpr double kRootWeight = 8;
inline constexpr double kTranscendentalWeight = 20;
// For each call.
inline constexpr double kExchangeWeight = 4;
inline constexpr double kBarrierWeight = 10;
inline constexpr double kAtomicWeight = 20;

// An image's format comes with the job. The commonest are one float and four bytes.
inline constexpr double kPixelBytes = 4;

// The turns of a loop that has no known bound.
inline constexpr double kGuessedTrips = 32;
// Code that is unseen, recursive or past a limit.
inline constexpr double kGuessedOperations = 100;

}  // namespace encke::kernels::cost
