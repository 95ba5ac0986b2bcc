// What a port to OpenCL, its executor and the CUDA runtime agree on.
#pragma once

namespace encke::schema {

// A port casts each unsigned subscript to this type, since Intel's compiler vectorises only signed
// ones, and likewise a global index that it widens. That is exact unless a buffer's bytes or a side
// of the launch come to 2^31, and the executor then builds the second.
inline constexpr char kNarrowIndexes[] = "typedef int encke_index;\n";
inline constexpr char kWideIndexes[] = "typedef uint encke_index;\n";

// The messages of the faults that a port reports itself.
inline constexpr char kAssertionFailed[] = "an assertion failed, or a trap was met,";
inline constexpr char kLanesApart[] =
    "a warp's operation named lanes that came to another one instead, which a port cannot follow; "
    "have all the lanes of a mask make the same call";

}  // namespace encke::schema
