// Sources that ask whether a device has a capability before they use it.
#pragma once

#include <functional>
#include <string>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

// Whether arguments that fit one signature mean the same to the other.
bool TakesSameArguments(const v1::Signature& one, const v1::Signature& other);

// Reads the source again, with these directives before it.
using ReadAfter = std::function<v1::Reading(const std::string& directives)>;

// For each capability whose macro the OpenCL source tests, reads it as a device without that
// capability would, and corrects the needs in `reading`, which has a signature.
void WeighGuards(const Scan& names, const ReadAfter& read_after, v1::Reading& reading);

}  // namespace encke::kernels
