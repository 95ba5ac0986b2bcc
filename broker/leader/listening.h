// How a broker on either store opens its ports.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "broker/access/store_authorizer.h"
#include "broker/broker.h"
#include "rpc/server.h"
#include "transport/server.h"

namespace encke::broker {

// Buffers are served over TCP only where the broker itself is.
absl::StatusOr<std::unique_ptr<transport::Server>> ServeStore(transport::Store& store,
                                                              const StoreAuthorizer& authorizer,
                                                              const Options& options);

absl::StatusOr<std::unique_ptr<rpc::Server>> ServeMethods(rpc::Loop& loop, rpc::Methods methods,
                                                          const Options& options);

void LogListening(const std::string& who, const std::vector<rpc::Address>& addresses);

}  // namespace encke::broker
