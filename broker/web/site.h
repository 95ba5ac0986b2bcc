// Serves the web page, what it shows, and the metrics. It calls its broker as any client does, with
// the visitor's token, so the same rules hold, and a follower's site shows the leader's pool.
#pragma once

#include <memory>
#include <optional>

#include "rpc/address.h"
#include "trust/authority.h"

namespace encke::broker {

struct SiteOptions {
  rpc::Address listen;
  // If set, visitors must present one of the pool's tokens.
  std::shared_ptr<const trust::Authority> authority;
  // Without an authority, visitors must present a key that is in the log, unless this is set.
  bool open = false;
  // For HTTPS. If there is an authority, the default is a certificate that it signs.
  std::optional<trust::KeyPair> certificate;
};

// It serves on threads of its own until it is destroyed.
class Site {
 public:
  static absl::StatusOr<std::unique_ptr<Site>> Start(const SiteOptions& options,
                                                     const rpc::Address& broker);
  virtual ~Site() = default;
};

}  // namespace encke::broker
