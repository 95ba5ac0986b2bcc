// How a node answers its peers. Private to this folder.
#pragma once

#include <string>

#include "transport/rails.h"
#include "transport/store.h"

namespace encke::transport {

// An error means that the link is of no more use. A request that is merely refused is none.
absl::Status AnswerRequest(const v1::DataRequest& request, const std::string& node, Store& store,
                           Link& link);

}  // namespace encke::transport
