// How much memory this process can use.
#pragma once

#include <cstdint>
#include <filesystem>

namespace encke {

uint64_t PhysicalMemoryBytes();

// The least of the host's memory and the limits of this process's cgroup and of those above it, as
// containers, Slurm and systemd set them. `root` has proc/ and sys/.
uint64_t UsableMemoryBytes(const std::filesystem::path& root = "/");

}  // namespace encke
