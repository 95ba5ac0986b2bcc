// Keeps PoCL from putting a barrier into a loop that work-items leave at different times.
//
// For a barrier that not every run reaches, PoCL walks back through the basic blocks until one
// holds nothing but a barrier, and adds another at the start of the next block. Without
// optimisation, that may be the test of a loop, which all work-items then repeat as often as the
// last one does. A store just before the loop gives the added barrier a harmless place.
#pragma once

#include "encke/v1/kernel.pb.h"

namespace encke::kernels::hazards {

// Sets `if_unoptimised` in the files of the program, and of those linked to it.
void MarkLoopEntries(v1::Program& program);

}  // namespace encke::kernels::hazards
