// Makes a loadable CUDA binary from a program: with NVRTC, or from the user's own PTX or CUBIN.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "encke/v1/kernel.pb.h"
#include "executor/cuda/nvrtc.h"

namespace encke::cuda {

struct Binary {
  std::string Serialize() const;
  static absl::StatusOr<Binary> Parse(const std::string& serialized);

  // The entry's name in the CUBIN.
  std::string function;
  // From each of Program.symbols to its name in the CUBIN.
  std::map<std::string, std::string> symbols;
  // A CUBIN, or PTX if the user supplied that.
  std::string cubin;
};

// "ns::scale<float, 4>" for _ZN2ns5scaleIfLi4EEEvPT_. Any other name stays as it is.
std::string NameInSource(const std::string& symbol);

absl::StatusOr<Binary> Compile(const Nvrtc& nvrtc, int architecture, const v1::Program& program);

// The program's entry may be a mangled name, a source name, or empty if there is only one kernel.
absl::StatusOr<Binary> ReadPrebuilt(const v1::Program& program, absl::string_view module);

}  // namespace encke::cuda
