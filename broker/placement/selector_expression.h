// Parses and evaluates the selectors of --require and --prefer, such as kind=gpu,memory>=8GiB,fp64.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "broker/placement/device_class.h"

namespace encke::broker {

class Selector {
 public:
  static absl::StatusOr<Selector> Parse(absl::string_view text);

  // Unset if the device matches; otherwise the first test that fails, with what the device has.
  // `runtime` is the one that would run the job.
  std::optional<std::string> Mismatch(const v1::Device& device, const v1::Runtime& runtime) const;
  // Whether the selector may match some members of a device class and not others.
  bool MaySplit(const ClassVariation& variation) const;

  const std::string& text() const { return text_; }

 private:
  enum class Test { kPresent, kAbsent, kEqual, kUnequal, kLess, kAtMost, kGreater, kAtLeast };
  struct Term {
    std::string text;
    std::string key;
    Test test;
    // The alternatives of kEqual and kUnequal.
    std::vector<std::string> values;
    // The bound of an inequality, or the size that `memory` is compared with.
    double number = 0;
  };

  static absl::StatusOr<Term> ParseTerm(absl::string_view text);
  static absl::Status CheckValues(Term& term);
  static bool Compare(const Term& term, double offered);
  static bool Holds(const Term& term, const v1::Device& device,
                    const std::optional<std::string>& offered);

  std::string text_;
  std::vector<Term> terms_;
};

}  // namespace encke::broker
