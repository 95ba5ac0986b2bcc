// The rules for a context's commands, on which clients, workers and executors must agree.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "base/saturating.h"
#include "base/units.h"
#include "encke/v1/commands.pb.h"

namespace encke::schema {

// The limits of one CommandBatch, and of the inline bytes that its commands may read.
inline constexpr int kMaxCommandsInBatch = 256;
inline constexpr size_t kMaxFilesInBatch = 64;
inline constexpr uint64_t kMaxBatchBytes = 8 * kMiB;
inline constexpr uint64_t kMaxCompletionDataBytes = 32 * kMiB;

// A context that has its device to itself gets an answer for about this much work at a time.
inline constexpr double kSliceSeconds = 20e-3;
// One that shares it holds it for about this long, or else for one launch.
inline constexpr double kTurnSeconds = 1e-3;

// The limits of one context.
inline constexpr int kMaxKernelsInContext = 1024;
inline constexpr size_t kMaxArraysInContext = 16384;
// Small enough that the sum of a context's arrays cannot overflow.
inline constexpr uint64_t kMaxArrayBytes = uint64_t{1} << 48;

// How much of a device's memory arrays may fill before some are spilled. The runtime gets the rest.
inline uint64_t ArrayCapacityOf(uint64_t memory_bytes) { return memory_bytes / 10 * 9; }

inline bool Overlap(const v1::MemoryRange& a, const v1::MemoryRange& b) {
  return a.memory() == b.memory() && a.offset() < b.offset() + b.size_bytes() &&
         b.offset() < a.offset() + a.size_bytes();
}

inline bool PatternFits(uint64_t pattern_bytes, const v1::MemoryRange& range) {
  return std::has_single_bit(pattern_bytes) && pattern_bytes <= 128 &&
         range.offset() % pattern_bytes == 0 && range.size_bytes() % pattern_bytes == 0;
}

// The bytes from a rectangle's first to its last. Unset if its rows or slices would overlap.
inline std::optional<uint64_t> SpanOf(const v1::Command::CopyRectangle& copy,
                                      const v1::Command::CopyRectangle::Side& side) {
  if (copy.row_bytes() == 0 || copy.rows() == 0 || copy.slices() == 0 ||
      side.row_pitch() < copy.row_bytes() || side.slice_pitch() % side.row_pitch() != 0 ||
      side.slice_pitch() / side.row_pitch() < copy.rows()) {
    return std::nullopt;
  }
  return SaturatingAdd(SaturatingMultiply(copy.slices() - 1, side.slice_pitch()),
                       (copy.rows() - 1) * side.row_pitch() + copy.row_bytes());
}

// Whether each side's range is just what the rectangle spans.
inline bool IsValid(const v1::Command::CopyRectangle& copy) {
  return SpanOf(copy, copy.from()) == copy.from().range().size_bytes() &&
         SpanOf(copy, copy.to()) == copy.to().range().size_bytes();
}

// Whether a buffer's final bytes come back in the executor's answer.
inline bool IsReturnedInline(const v1::Binding& binding) {
  return binding.returned() && binding.has_buffer() && !binding.buffer().has_buffer() &&
         !binding.buffer().has_pooled();
}

}  // namespace encke::schema
