// Limits on a process's own memory.
#pragma once

#include <cstdint>
#include <thread>

namespace encke::sandbox {

// The exit status of a process that has passed its limit.
inline constexpr int kOutOfMemory = 3;

// Sets a permanent limit, which shared mappings and the main stack do not count against. Does
// nothing under a sanitizer, whose shadow memory would count.
void LimitMemory(uint64_t bytes);

// Returns a thread that exits the process with kOutOfMemory if it grows by more than `bytes`. This
// is used instead of a resource limit, under which compilers crash without saying why.
std::jthread WatchGrowth(uint64_t bytes);

// When the host runs out of memory, this process is killed before its worker or broker.
void VolunteerForOomKiller();

}  // namespace encke::sandbox
