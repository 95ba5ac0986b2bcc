// The audit log: who did each admin's action, when, and from where.
#pragma once

#include <string>

#include "broker/scheduler/core.h"
#include "rpc/identity.h"

namespace encke::broker {

// A record becomes durable no later than the change that it describes.
class AuditLog {
 public:
  explicit AuditLog(Core& core);

  void Record(const rpc::Identity& admin, const rpc::Origin& origin, const std::string& action);
  // Records the request only if it is an action worth auditing. `method` is a full name.
  void RecordRequest(const rpc::Identity& admin, const rpc::Origin& origin,
                     const std::string& method, const std::string& request);

 private:
  Core& core_;
  size_t count_ = 0;
};

}  // namespace encke::broker
