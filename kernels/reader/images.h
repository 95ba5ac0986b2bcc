// What a kernel's image parameters are.
#pragma once

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/reach.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

// Sets the kind, shape and access. False, with nothing set, for what is not an image that a job
// can pass: depth, multi-sample and buffer images are not.
bool DescribeImage(const clang::ParmVarDecl& declared, v1::Parameter& parameter);

// float32, int32 or uint32, by the functions that read and write the image. Empty if there are
// none, or they disagree, or the image goes to a function that is not defined.
std::string PixelScalar(const clang::ParmVarDecl& image, const Reach& reach);

// Whether code of which only these words are known may read or write an image, by itself or
// through one of the program's functions.
bool MayMovePixels(const Words& words, const Reach& everything);

}  // namespace encke::kernels
