// Carries a kernel over to the other language.
#pragma once

#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// `program` and `signature` are the reader's.
v1::Port PortOf(const v1::Program& program, const v1::Signature& signature);

}  // namespace encke::kernels
