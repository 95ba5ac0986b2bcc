// How `encke cc` stores a v1::Module in an object file, for the runtime to read.
#pragma once

#include <cstdint>
#include <string_view>

namespace encke::cuda {

// This line is followed by a ModuleSize, and then by that many bytes of the message.
inline constexpr std::string_view kModuleHeader = "encke-module 1\n";
using ModuleSize = uint64_t;

}  // namespace encke::cuda
