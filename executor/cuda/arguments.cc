#include "executor/cuda/arguments.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "executor/cuda/device_memory.h"
#include "executor/failure.h"

namespace encke::cuda {
namespace {

using executor::LaunchRefused;

template <typename T>
std::string BytesOfValue(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

absl::Status CheckArguments(std::span<const size_t> parameter_bytes,
                            std::span<const v1::Extra> extras, const v1::Call& call, bool ported) {
  if (std::cmp_not_equal(parameter_bytes.size() + extras.size(), call.bindings_size())) {
    return executor::WrongArgumentCount(parameter_bytes.size() + extras.size(),
                                        call.bindings_size());
  }
  for (int position = 0; std::cmp_less(position, parameter_bytes.size()); ++position) {
    const v1::Binding& binding = call.bindings(position);
    const auto label = [&] { return executor::ArgumentLabel(position, binding.name()); };
    if (binding.has_local_bytes() && ported) continue;
    if (binding.has_image() || binding.has_sampler()) {
      return LaunchRefused(label(), " is an image or a sampler, which only OpenCL kernels take");
    }
    if (binding.has_local_bytes()) {
      return LaunchRefused(label(), " is local memory; a CUDA kernel gets that from --shared");
    }
    const size_t given = binding.has_bytes() ? binding.bytes().size() : sizeof(Address);
    if (given == parameter_bytes[position]) continue;
    return LaunchRefused(label(), " takes ", parameter_bytes[position], " bytes, but was given ",
                         binding.has_bytes() ? absl::StrCat(given) : "a pointer");
  }
  return absl::OkStatus();
}

absl::StatusOr<Arguments> Arguments::Of(const v1::Call& call, std::span<const v1::Extra> extras,
                                        const SharedLayout& shared, const executor::Slots& slots,
                                        std::span<const executor::KernelBuffer> buffers,
                                        FindVariable find) {
  const size_t own = call.bindings_size() - extras.size();
  std::vector<Address> addresses(call.bindings_size());
  for (size_t position = 0; position < addresses.size(); ++position) {
    if (const auto slot = slots[position]) addresses[position] = AddressOf(buffers[*slot].view);
  }
  Arguments arguments;
  for (size_t i = 0; i < extras.size(); ++i) {
    if (extras[i].kind() != v1::Extra::VARIABLE) continue;
    const std::optional<uint32_t> slot = slots[own + i];
    if (!slot || buffers[*slot].view.size_bytes < extras[i].size_bytes()) {
      return LaunchRefused("the variable ", extras[i].name(), " needs a buffer of its size");
    }
    ENCKE_ASSIGN(const Address variable, find(extras[i]));
    if (variable == 0) continue;
    VariableCopy copy{addresses[own + i], variable, extras[i].size_bytes(), false};
    // A pointer from cudaGetSymbolAddress must lead to the same bytes as the variable's name.
    for (size_t position = 0; position < addresses.size(); ++position) {
      if (addresses[position] != copy.buffer) continue;
      addresses[position] = variable;
      copy.written |= buffers[*slots[position]].written;
    }
    arguments.variables.push_back(copy);
  }
  for (size_t i = 0; i < extras.size(); ++i) {
    if (extras[i].kind() != v1::Extra::OFFSET) continue;
    const std::string& bytes = call.bindings(static_cast<int>(own + i)).bytes();
    Address offset = 0;
    if (bytes.size() != sizeof offset || extras[i].parameter() >= addresses.size()) {
      return LaunchRefused("an offset is malformed");
    }
    std::memcpy(&offset, bytes.data(), sizeof offset);
    addresses[extras[i].parameter()] += offset;
  }
  for (size_t position = 0; position < own; ++position) {
    const v1::Binding& binding = call.bindings(static_cast<int>(position));
    arguments.values.push_back(binding.has_bytes()         ? binding.bytes()
                               : binding.has_local_bytes() ? BytesOfValue(shared.offsets[position])
                                                           : BytesOfValue(addresses[position]));
  }
  for (size_t i = 0; i < extras.size(); ++i) {
    const v1::Extra& pointer = extras[i];
    if (pointer.kind() != v1::Extra::POINTER) continue;
    const size_t size =
        pointer.parameter() < own ? arguments.values[pointer.parameter()].size() : 0;
    if (size < sizeof(Address) || pointer.offset_bytes() > size - sizeof(Address)) {
      return LaunchRefused("a pointer is outside its struct");
    }
    arguments.values[pointer.parameter()].replace(pointer.offset_bytes(), sizeof(Address),
                                                  BytesOfValue(addresses[own + i]));
  }
  return arguments;
}

}  // namespace encke::cuda
