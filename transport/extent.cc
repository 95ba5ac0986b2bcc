#include "transport/extent.h"

#include "base/fd.h"

namespace encke::transport {

absl::Status ReadRange(const FileRange& range, std::span<char> bytes) {
  return range.verifier != nullptr ? range.verifier->ReadVerified(range.offset, bytes)
                                   : ReadAt(range.fd, range.offset, bytes);
}

}  // namespace encke::transport
