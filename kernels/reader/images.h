// Describes a kernel's image parameters.
#pragma once

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/reach.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

// Sets the kind, shape and access. Returns false, and sets nothing, unless the parameter is an
// image that a job can pass. Depth, multi-sample and buffer images cannot be passed.
bool DescribeImage(const clang::ParmVarDecl& declared, v1::Parameter& parameter);

// Returns float32, int32 or uint32, according to the functions that read and write the image. Empty
// if there are none, if they disagree, or if the image is passed to an undefined function.
std::string PixelScalar(const clang::ParmVarDecl& image, const ReachableCode& reach);

// Whether unparsed code with these identifiers may access an image, directly or through a helper.
bool MayAccessPixels(const NameSet& words, const ReachableCode& everything);

}  // namespace encke::kernels
