// Debian's LLVM calls this function, which glibc has only since 2.36. With this one, a reader that
// is linked to LLVM's archives runs on 2.34. LLVM uses it only to name temporary files.
#include <cstdint>
#include <cstring>

#include "base/ids.h"

// NOLINTNEXTLINE(readability-identifier-naming,readability-redundant-declaration): it is libc's
// name.
extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  std::memcpy(&value, encke::RandomBytes(sizeof value).data(), sizeof value);
  return value;
}
