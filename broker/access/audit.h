// The record of what admins have asked for.
#pragma once

#include <string>

#include "broker/scheduler/core.h"
#include "rpc/identity.h"

namespace encke::broker {

// A record is committed no later than the change that it tells of.
class AuditLog {
 public:
  explicit AuditLog(Core& core);

  void Record(const rpc::Identity& admin, const rpc::Origin& origin, const std::string& action);
  // Records a request to the method of this full name, if it is an admin's action.
  void RecordRequest(const rpc::Identity& admin, const rpc::Origin& origin,
                     const std::string& method, const std::string& request);

 private:
  Core& core_;
  size_t count_ = 0;
};

}  // namespace encke::broker
