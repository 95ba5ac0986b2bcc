// Reads the kernels and variables of a CUBIN, for the stand-in for NVIDIA's driver.
#pragma once

#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace encke::cuda {

template <typename T>
T ReadAs(const void* bytes, size_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(bytes) + offset, sizeof value);
  return value;
}

struct Cubin {
  struct Kernel {
    std::vector<size_t> parameter_bytes;
    int static_shared_bytes = 0;
  };

  static Cubin Read(const char* image);

  std::map<std::string, Kernel> kernels;
  // With their initial values.
  std::map<std::string, std::vector<char>> variables;
};

}  // namespace encke::cuda
