// What a launch does in the stand-in for NVIDIA's driver, which fake_cuda.cc describes.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "executor/cuda/api.h"

struct CUfunc_st {
  std::string name;
  CUmod_st* owner = nullptr;
  std::vector<size_t> parameter_bytes;
  int static_shared_bytes = 0;
  int max_dynamic_shared_bytes = 0;
};

struct CUmod_st {
  // Counts the loads in this process.
  int number = 0;
  std::map<std::string, CUfunc_st> functions;
  std::map<std::string, encke::cuda::Address> variables;
};

namespace fake_cuda {

// The grid's three sizes, and then the block's.
using LaunchSizes = std::array<unsigned, 6>;

// From `address` to the end of its allocation. Empty if it is in none.
std::span<char> Resolve(encke::cuda::Address address);

// Returns the CUresult of the kernel's fault, or 0.
int Perform(const CUfunc_st& function, const LaunchSizes& sizes, unsigned shared_bytes,
            void** arguments);

}  // namespace fake_cuda
