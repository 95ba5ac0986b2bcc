// Finds whether a kernel's result may depend on its group size.
#pragma once

#include "kernels/reader/reach.h"

namespace encke::kernels {

// Whether the code can observe how its work-items are grouped, other than through local memory.
bool ObservesGroups(const ReachableCode& reach);

// The built-in functions, variables and qualifiers that use groups, as a list for MatchesPattern.
inline constexpr char kGroupBuiltIns[] =
    "get_local_* get_enqueued_* get_group_* get_num_* get_sub_group_* get_max_sub_* work_group_* "
    "sub_group_* intel_sub_* async_work_group_* __syncthreads* __syncwarp* __shfl* __ballot* "
    "__all* __any* __activemask* __match_* __reduce_* this_thread_block* this_grid* "
    "coalesced_threads* barrier __local __shared__ threadIdx blockIdx blockDim gridDim";

}  // namespace encke::kernels
