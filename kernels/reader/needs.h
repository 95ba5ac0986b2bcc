// Finds the device capabilities that code needs, each with the first construct that requires it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/reach.h"

namespace encke::kernels {

// Maps a capability to a phrase such as "a double at blur.cl:7".
using Causes = std::map<std::string, std::string>;

Causes CausesOf(const ReachableCode& reach);

// An OpenCL program must compile as a whole, so a double or a half counts anywhere in `everything`,
// which is the code reachable from all `declarations`.
Causes CausesOf(const ReachableCode& reach, const ReachableCode& everything,
                const std::vector<const clang::Decl*>& declarations);

// Replaces the needs of a v1::Signature or a v1::Port, and their causes.
template <typename Message>
void SetNeeds(const Causes& causes, Message& message) {
  message.clear_needs();
  message.clear_causes();
  for (const auto& [capability, cause] : causes) {
    message.add_needs(capability);
    v1::Need& need = *message.add_causes();
    need.set_capability(capability);
    need.set_cause(cause);
  }
}

// Keeps NVRTC from a CUDA kernel. `cause` follows "since".
void RequirePort(const std::string& cause, v1::Signature& signature);

}  // namespace encke::kernels
