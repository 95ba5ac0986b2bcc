// The capabilities that code needs, each with the first thing that calls for it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/reach.h"

namespace encke::kernels {

// From a capability to a phrase such as "a double at blur.cl:7".
using Causes = std::map<std::string, std::string>;

Causes CausesOf(const Reach& reach);

// For OpenCL, where the whole program must compile: `everything` is the reach of all
// `declarations`, and a double or a half counts anywhere in it.
Causes CausesOf(const Reach& reach, const Reach& everything,
                const std::vector<const clang::Decl*>& declarations);

// Replaces the signature's needs and their causes.
void SetNeeds(const Causes& causes, v1::Signature& signature);

}  // namespace encke::kernels
