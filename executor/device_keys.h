// Names for a runtime's devices that stay the same when others come and go.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace encke::executor {

// `ids` has the UUID or PCI address of every device that the runtime lists. A device whose id is
// empty, or is shared with another, gets its position.
inline std::vector<std::string> DeviceKeys(const std::vector<std::string>& ids) {
  std::vector<std::string> keys;
  for (const std::string& id : ids) {
    const bool identifies = !id.empty() && std::ranges::count(ids, id) == 1;
    keys.push_back(identifies ? id : absl::StrCat(keys.size()));
  }
  return keys;
}

inline absl::StatusOr<size_t> PositionOf(const std::string& key,
                                         const std::vector<std::string>& keys) {
  for (size_t position = 0; position < keys.size(); ++position) {
    if (key == keys[position] || key == absl::StrCat(position)) return position;
  }
  return absl::NotFoundError(
      absl::StrCat("device ", key, " has gone: the runtime lists ", keys.size(), " others"));
}

}  // namespace encke::executor
