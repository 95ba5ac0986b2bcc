#include "tests/transport/noise.h"

#include <algorithm>
#include <cstring>

namespace encke::transport {

// A word at a time, since emulated guests fill hundreds of megabytes.
void FillWithNoise(std::span<char> bytes, uint64_t seed) {
  uint64_t state = seed;
  const auto next = [&state] {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state ^ (state >> 32);
  };
  for (; bytes.size() >= sizeof state; bytes = bytes.subspan(sizeof state)) {
    const uint64_t word = next();
    std::memcpy(bytes.data(), &word, sizeof word);
  }
  std::ranges::generate(bytes, [&] { return static_cast<char>(next()); });
}

std::string Noise(uint64_t size_bytes, uint64_t seed) {
  std::string bytes(size_bytes, '\0');
  FillWithNoise(bytes, seed);
  return bytes;
}

}  // namespace encke::transport
