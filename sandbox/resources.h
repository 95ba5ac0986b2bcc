// Limits on a process's own memory.
#pragma once

#include <cstdint>
#include <thread>

namespace encke::sandbox {

// The exit status of a process that has passed its limit.
inline constexpr int kOutOfMemory = 3;

// For good. Shared mappings and the main stack do not count. It does nothing under a sanitizer,
// whose shadow would.
void LimitMemory(uint64_t bytes);

// Ends the process if it takes this much more while the thread lasts. Under a resource limit,
// compilers crash in ways that do not tell why.
std::jthread WatchGrowth(uint64_t bytes);

// When the host runs out, this process is killed before its worker or broker.
void VolunteerForOomKiller();

}  // namespace encke::sandbox
