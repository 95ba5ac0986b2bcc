// Handles sources that test for a capability before they use it, as with #ifdef cl_khr_fp64.
#pragma once

#include <functional>
#include <string>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

// Whether both signatures give the same arguments the same meaning.
bool TakesSameArguments(const v1::Signature& one, const v1::Signature& other);

// Reads the source again, with these directives before it.
using ReadWithDirectives = std::function<v1::Reading(const std::string& directives)>;

// For each capability whose macro the OpenCL source tests, reads it as a device without that
// capability would, and corrects the needs in `reading`, which has a signature.
void ApplyFeatureGuards(const ScanResult& names, const ReadWithDirectives& read_with,
                        v1::Reading& reading);

}  // namespace encke::kernels
