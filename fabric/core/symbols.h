// Converts between the names and the values of an API's constants.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// These build a Symbols from a list of the API's own enumerators or macros.
#define ENCKE_ENUM(...) Symbols(#__VA_ARGS__, {__VA_ARGS__}, /*are_flags=*/false)
#define ENCKE_FLAGS(...) Symbols(#__VA_ARGS__, {__VA_ARGS__}, /*are_flags=*/true)

namespace encke::fabric {

class Symbols {
 public:
  // `names` is a comma-separated list, in the order of `values`.
  Symbols(absl::string_view names, std::vector<int64_t> values, bool are_flags);

  // Accepts a name in any letter case, an unambiguous suffix of a name, or a number. Flags are
  // joined with |.
  absl::StatusOr<int64_t> Parse(absl::string_view text) const;
  // A value that has no name is given as a number.
  std::string Name(int64_t value) const;
  const std::vector<std::string>& names() const { return names_; }

 private:
  absl::StatusOr<int64_t> ParseOne(absl::string_view word) const;

  std::vector<std::string> names_;
  std::vector<int64_t> values_;
  bool are_flags_;
};

// SUCCESS, and the values of errno.
const Symbols& ErrnoSymbols();

}  // namespace encke::fabric
