// What the fuzzer's files share.
#pragma once

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

namespace encke::fuzz {

inline void Require(bool condition, const char* what) {
  if (condition) return;
  std::cerr << "It is not true that " << what << "\n";
  std::abort();
}

// The bytes that a client sends to its context's worker, after its hello.
void Commands(const std::string& input);
std::vector<std::string> CommandSeeds();

}  // namespace encke::fuzz
