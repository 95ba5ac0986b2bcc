// Chooses the next configuration of a kernel to try on a device, by Bayesian optimisation. It has
// no I/O, and the same inputs give the same choice. docs/tuning.md#the-search has the method.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace encke::tuning {

// Every configuration that may be tried somewhere.
struct ConfigurationTable {
  size_t size() const { return values.empty() ? 0 : cells.size() / values.size(); }

  // For each parameter, its distinct values.
  std::vector<std::vector<std::string>> values;
  // Row by row: the position of each parameter's value among those.
  std::vector<uint32_t> cells;
};

struct Observation {
  size_t row;
  // In any unit, as long as a device's are alike. Unset if the configuration failed.
  std::optional<double> time;
};
// One device's, oldest first.
using History = std::vector<Observation>;

// Returns one of the `untried` rows, of which there must be some. Of `others`, the last few count.
size_t Suggest(const ConfigurationTable& table, std::span<const size_t> untried, const History& own,
               std::span<const History> others, uint64_t seed);

}  // namespace encke::tuning
