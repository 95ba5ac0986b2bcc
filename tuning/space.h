// The configurations of a v1::TuningSpace, by their index, and the launch that each implies.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "encke/v1/job.pb.h"
#include "tuning/expression.h"
#include "tuning/search.h"

namespace encke::tuning {

// Counted before the conditions.
inline constexpr uint64_t kMaxConfigurations = 100'000;

class Space {
 public:
  // Fails if no configuration meets the conditions.
  static absl::StatusOr<Space> Parse(const v1::TuningSpace& given);

  uint32_t first() const { return first_; }
  // Each is NAME=VALUE.
  std::vector<std::string> DefinesOf(uint32_t index) const;
  std::string NameOf(uint32_t index) const;

  struct Sizes {
    v1::Launch launch;
    // One for each of the space's local arguments.
    std::vector<uint64_t> local_bytes;
  };
  // Fails if a size is not a whole number.
  absl::StatusOr<Sizes> SizesOf(uint32_t index) const;

  struct Listing {
    // Those that meet the conditions, in order.
    ConfigurationTable table;
    std::vector<uint32_t> indexes;
    // The rows whose sizes are whole, and whose groups divide the launch and are small enough.
    std::vector<size_t> launchable;
  };
  Listing List(uint64_t max_group_size) const;

 private:
  using Expressions = std::vector<Expression>;

  absl::Status AddParameter(const v1::TuningSpace::Parameter& parameter);
  absl::Status Add(const char* flag, const std::string& text, Expressions& to) const;
  std::vector<uint32_t> PositionsOf(uint32_t index) const;
  std::vector<double> NumbersOf(uint32_t index) const;
  // Calls `visit` with each configuration that meets the conditions, until that returns false.
  template <typename Visit>
  void ForEach(Visit visit) const;
  bool CanLaunch(std::span<const double> numbers, uint64_t max_group_size) const;

  std::vector<std::string> names_;
  std::vector<std::vector<std::string>> values_;
  // NaN for a value that is not a number.
  std::vector<std::vector<double>> numbers_;
  uint64_t combinations_ = 1;
  uint32_t first_ = 0;
  Expressions conditions_;
  Expressions global_;
  Expressions local_;
  Expressions grid_;
  Expressions block_;
  Expressions shared_bytes_;
  Expressions local_bytes_;
};

}  // namespace encke::tuning
