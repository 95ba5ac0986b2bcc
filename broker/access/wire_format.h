// Looks at a message's encoding without parsing it, which could take a hundred times its size in
// memory. What is malformed is left for the parser to refuse.
#pragma once

#include <google/protobuf/descriptor.h>

#include <cstdint>

#include "absl/strings/string_view.h"

namespace encke::broker {

// At any depth. Each element of a repeated field counts, and in a packed one each byte.
uint64_t CountFields(absl::string_view encoding, const google::protobuf::Descriptor& type);

// The size of the first field with its tag, which is by itself a message of the same type.
size_t FirstFieldBytes(absl::string_view encoding);

}  // namespace encke::broker
