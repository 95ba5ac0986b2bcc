// Reads a space and its runs from CSV, for a search without a pool.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "tuning/search.h"

namespace encke::tuning {

class SearchTables {
 public:
  // A column for each parameter, and a row for each configuration.
  static absl::StatusOr<SearchTables> ReadSpace(absl::string_view text);
  // The same columns in any order, with `device` and `seconds`, which is empty for a failure.
  absl::Status ReadHistory(absl::string_view text);

  const std::vector<std::string>& names() const { return names_; }
  // The values of the configuration to try next. OUT_OF_RANGE if the device has tried them all.
  absl::StatusOr<std::vector<std::string>> Suggest(const std::string& device, uint64_t seed) const;

 private:
  absl::Status AddConfiguration(const std::vector<std::string>& cells);
  // `cells` has the parameters in their order, and then the device and the seconds.
  absl::Status AddRun(const std::vector<std::string>& cells, bool decimal_comma);

  std::vector<std::string> names_;
  ConfigurationTable table_;
  std::vector<absl::flat_hash_map<std::string, uint32_t>> positions_;
  // By the bytes of a row's cells.
  absl::flat_hash_map<std::string, size_t> rows_;
  // In lower case, and in the order of their first runs.
  std::vector<std::string> devices_;
  std::vector<History> histories_;
};

}  // namespace encke::tuning
