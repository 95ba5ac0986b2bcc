// The values that one launch gives to a kernel's parameters.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "executor/backend.h"
#include "executor/cuda/api.h"
#include "executor/cuda/ported.h"

namespace encke::cuda {

// The driver copies each parameter's full size, whatever it was given, so sizes are checked here.
// `extras` are those of a kernel that `encke cc` built, which the call binds too.
absl::Status CheckArguments(std::span<const size_t> parameter_bytes,
                            std::span<const v1::Extra> extras, const v1::Call& call, bool ported);

// A module's own copy of a variable, which holds the buffer's bytes during the launch.
struct VariableCopy {
  Address buffer;
  Address variable;
  uint64_t size_bytes;
  bool written;
};

struct Arguments {
  // The bytes of each parameter.
  std::vector<std::string> values;
  std::vector<VariableCopy> variables;

  // Returns the address of a variable of that name and size, or 0 if the compiler left it out.
  using FindVariable = absl::FunctionRef<absl::StatusOr<Address>(const v1::Extra& variable)>;
  // The call has been checked.
  static absl::StatusOr<Arguments> Of(const v1::Call& call, std::span<const v1::Extra> extras,
                                      const SharedLayout& shared, const executor::Slots& slots,
                                      std::span<const executor::KernelBuffer> buffers,
                                      FindVariable find);
};

}  // namespace encke::cuda
