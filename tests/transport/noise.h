// Pseudo-random test data, in which any misplaced or stale part shows.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace encke::transport {

void FillWithNoise(std::span<char> bytes, uint64_t seed);
std::string Noise(uint64_t size_bytes, uint64_t seed = 1);

}  // namespace encke::transport
