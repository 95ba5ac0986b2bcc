#include "broker/requests.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "proto/schema.h"

namespace encke::broker {

std::vector<std::string> InputsOf(const v1::Request& request) {
  std::vector<std::string> keys;
  for (const v1::Binding& binding : request.call().bindings()) {
    if (binding.buffer().has_pooled()) {
      keys.push_back(schema::JobKey(request.user(), binding.buffer().pooled()));
    }
  }
  return keys;
}

bool ClientSendsInputs(const v1::Request& request) {
  const auto is_sent = [](const v1::Binding& binding) { return binding.buffer().has_buffer(); };
  return !request.staged() && std::ranges::any_of(request.call().bindings(), is_sent);
}

std::vector<std::string> CandidateKernels(const v1::Request& request) {
  std::vector<std::string> kernels = {request.kernel()};
  for (const v1::Alternative& variant : request.variants()) {
    if (std::ranges::count(kernels, variant.kernel()) == 0) kernels.push_back(variant.kernel());
  }
  return kernels;
}

void AddRequest(const v1::Request& request, uint64_t lease, v1::Transaction& transaction) {
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kRequest,
                                    schema::JobKey(request.user(), request.id()), request);
  tuple.set_lease(lease);
  schema::SetField(tuple, schema::kKernelField,
                   request.kernels().empty() ? absl::StrJoin(CandidateKernels(request), " ")
                                             : absl::StrJoin(request.kernels(), " "));
  if (request.staged()) schema::SetField(tuple, schema::kStagedField, 1);
  if (IsInBatch(request)) {
    schema::SetField(tuple, schema::kBatchField, schema::JobKey(request.user(), request.batch()));
  }
}

bool HoldsRequest(const v1::Tuple& tuple) {
  const absl::string_view type = tuple.type();
  // Before `job-retry` was reserved, an admin may have stored tuples of that type.
  return type == schema::kRequest || type == schema::kRecipe ||
         (type == schema::kRetry && schema::HasField(tuple, schema::kKernelField));
}

}  // namespace encke::broker
