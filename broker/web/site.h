// Serves the web page, what it shows, and the metrics. It calls its broker as any client does, with
// the visitor's token, so the same rules hold, and a follower's site shows the leader's pool.
#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"
#include "trust/authority.h"

namespace encke::broker {

struct SiteOptions {
  rpc::Address listen;
  // With it, visitors show one of the pool's tokens.
  std::shared_ptr<const trust::Authority> authority;
  // Without one, they show a key that the log tells, unless anyone may look.
  bool open = false;
  // For HTTPS. With an authority, by default one that it signs.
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
