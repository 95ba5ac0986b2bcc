// Whom a broker lets in, and how much they may ask of it.
#pragma once

#include <memory>

#include "base/limits.h"
#include "trust/authority.h"

namespace encke::broker {

struct Policy {
  // If null, nothing is encrypted and every caller is an admin.
  std::shared_ptr<const trust::Authority> authority;
  Limits limits;
  bool no_rdma = false;
  // The whole pool does without encryption on RDMA.
  bool trusted_fabric = false;

  std::string store_secret() const { return authority ? authority->store_secret() : ""; }
};

}  // namespace encke::broker
