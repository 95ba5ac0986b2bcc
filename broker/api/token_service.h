// The methods of encke.v1.Broker that manage tokens and list the audit log.
#pragma once

#include "broker/access/audit.h"
#include "broker/access/store_authorizer.h"
#include "rpc/server.h"
#include "trust/authority.h"
#include "tuplespace/journal.h"

namespace encke::broker {

class TokenService {
 public:
  struct Parts {
    Core& core;
    tuplespace::Journal& journal;
    AuditLog& audit;
    // Null if the pool has no tokens. Otherwise `authorizer` must be set too.
    const trust::Authority* authority;
    StoreAuthorizer* authorizer;
  };
  explicit TokenService(const Parts& parts);
  ~TokenService();

  // Stores the first admin's token, unless the space has it already, revoked or not.
  void StoreFirstAdmin();

  void AddMethods(rpc::Methods& methods);

 private:
  absl::Status CheckHasAuthority() const;
  absl::StatusOr<v1::Token> Create(const rpc::Stream& call, const v1::CreateTokenRequest& request);
  absl::StatusOr<v1::Token> Revoke(const rpc::Stream& call, const v1::TokenName& name);
  void Store(v1::Token token);

  Parts parts_;
  size_t count_ = 0;
};

}  // namespace encke::broker
