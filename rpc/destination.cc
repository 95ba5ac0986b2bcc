#include "rpc/destination.h"

#include <cstdlib>

#include "base/files.h"
#include "base/status.h"
#include "base/units.h"

namespace encke::rpc {
namespace {

std::string OrVariable(const std::string& given, const char* name) {
  const char* value = std::getenv(name);
  return given.empty() && value != nullptr ? value : given;
}

}  // namespace

absl::StatusOr<Destination> Destination::Of(const std::string& brokers, const std::string& token,
                                            bool insecure) {
  std::string text = OrVariable(token, "ENCKE_TOKEN");
  if (text.starts_with('@')) {
    const std::string path = text.substr(1);
    ENCKE_ASSIGN(text, ReadFile(path, 64 * kKiB));
    if (text.empty()) return Invalid(path, " is empty, and should hold a token");
  }
  Destination destination;
  ENCKE_ASSIGN(destination.options, ChannelOptions::ForToken(text));
  ENCKE_ASSIGN(destination.addresses,
               ParseAddresses(OrVariable(brokers, "ENCKE_BROKER"), insecure || !text.empty()));
  return destination;
}

}  // namespace encke::rpc
