// Inspects a message's encoding without parsing it, since parsing can take a hundred times its size
// in memory. Malformed input is left for the parser to refuse.
#pragma once

#include <google/protobuf/descriptor.h>

#include <cstdint>

#include "absl/strings/string_view.h"

namespace encke {

// Counts at every depth. Each element of a repeated field counts, or each byte if it is packed.
uint64_t CountFields(absl::string_view encoding, const google::protobuf::Descriptor& type);

// The size of the first field with its tag. Those bytes are a valid message by themselves.
size_t FirstFieldBytes(absl::string_view encoding);

}  // namespace encke
