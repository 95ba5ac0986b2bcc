#include "rpc/destination.h"

#include "base/files.h"
#include "base/process.h"
#include "base/status.h"
#include "base/units.h"

namespace encke::rpc {

absl::StatusOr<Destination> Destination::Of(const std::string& brokers, const std::string& token,
                                            bool insecure) {
  std::string text = token.empty() ? GetEnv("ENCKE_TOKEN") : token;
  if (text.starts_with('@')) {
    const std::string path = text.substr(1);
    ENCKE_ASSIGN(text, ReadFile(path, 64 * kKiB));
    if (text.empty()) return Invalid(path, " is empty, and should hold a token");
  }
  Destination destination;
  ENCKE_ASSIGN(destination.options, ChannelOptions::ForToken(text));
  const std::string list = brokers.empty() ? GetEnv("ENCKE_BROKER") : brokers;
  ENCKE_ASSIGN(destination.addresses, ParseAddresses(list, insecure || !text.empty()));
  return destination;
}

}  // namespace encke::rpc
