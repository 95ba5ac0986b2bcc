#include "base/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace encke {

uint64_t PhysicalMemoryBytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
}

uint64_t UsableMemoryBytes(const std::filesystem::path& root) {
  uint64_t bytes = PhysicalMemoryBytes();
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // ID:CONTROLLERS:PATH, where version 2 names no controller.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || (!fields[1].empty() && fields[1] != "memory")) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / fields[1];
    // A container may see its own group as the mount's root, and the folders below as missing.
    for (std::filesystem::path group = fields[2];; group = group.parent_path()) {
      for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        uint64_t limit = 0;
        if (std::ifstream(mount / group.relative_path() / name) >> limit) {
          bytes = std::min(bytes, limit);
        }
      }
      if (!group.has_relative_path()) break;
    }
  }
  return bytes;
}

}  // namespace encke
