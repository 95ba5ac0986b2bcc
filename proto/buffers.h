// Helpers for a call's arrays: which travel inline, and where they end up after swaps.
#pragma once

#include <algorithm>
#include <cstdint>

#include "encke/v1/job.pb.h"

namespace encke::schema {

inline constexpr uint64_t kMaxInlineBytes = 64 * 1024;

// Whether a buffer moves by the transport, rather than inside messages.
inline bool IsBulk(const v1::Array& array) {
  return array.has_buffer() || array.has_pooled() ||
         (array.has_zeros() && array.size_bytes() > kMaxInlineBytes);
}

// The type, shape and size, without the content.
inline v1::Array LayoutOf(const v1::Array& array) {
  v1::Array layout;
  layout.set_dtype(array.dtype());
  *layout.mutable_shape() = array.shape();
  layout.set_fortran_order(array.fortran_order());
  layout.set_size_bytes(array.size_bytes());
  return layout;
}

inline uint64_t Rounds(const v1::Call& call) { return std::max<uint64_t>(call.rounds(), 1); }

// The position of the buffer that this one is swapped with after each round, or else its own.
inline uint32_t PartnerOf(const v1::Call& call, uint32_t position) {
  for (int i = 0; i < call.swaps_size(); ++i) {
    if (call.swaps(i) == position) return call.swaps(i ^ 1);
  }
  return position;
}

// The position of the buffer that holds the final value of a binding, after aliases and swaps.
inline int FinalPosition(const v1::Call& call, int position) {
  const v1::Binding& binding = call.bindings(position);
  const uint32_t owner = binding.has_same_as() ? binding.same_as() : position;
  return static_cast<int>(Rounds(call) % 2 == 0 ? owner : PartnerOf(call, owner));
}

}  // namespace encke::schema
