#include "broker/store/pool_identity.h"

#include <algorithm>

#include "encke/v1/broker.pb.h"
#include "proto/schema.h"

namespace encke::broker {

std::vector<std::string> PoolIds(const tuplespace::Space& space) {
  const tuplespace::TuplePtr tuple = space.Find(schema::kBroker, schema::kLeaderKey);
  if (!tuple) return {};
  const auto description = schema::Body<v1::BrokerDescription>(*tuple);
  return {description.pool_ids().begin(), description.pool_ids().end()};
}

void AdoptIdentity(Core& core, const v1::Tuple& backed_up) {
  auto description =
      schema::Body<v1::BrokerDescription>(*core.space().Find(schema::kBroker, schema::kLeaderKey));
  auto ids = schema::Body<v1::BrokerDescription>(backed_up).pool_ids();
  // Workers that have joined already know the pool by these.
  for (const std::string& id : description.pool_ids()) {
    if (std::ranges::count(ids, id) == 0) *ids.Add() = id;
  }
  *description.mutable_pool_ids() = std::move(ids);
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kBroker, schema::kLeaderKey, description);
  core.Commit(std::move(transaction));
}

}  // namespace encke::broker
