// What it means for a tuple to match a template.
#pragma once

#include <compare>

#include "encke/v1/tuples.pb.h"

namespace encke::tuplespace {

// Orders all values: numbers, then text, then flags. Integers and reals compare exactly.
std::weak_ordering Compare(const v1::Value& a, const v1::Value& b);

bool Matches(const v1::Template& pattern, const v1::Tuple& tuple);

}  // namespace encke::tuplespace
