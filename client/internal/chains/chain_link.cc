#include "client/internal/chains/chain_link.h"

#include <algorithm>

#include "client/internal/contexts/launch_command.h"
#include "client/internal/direct/job_kinds.h"
#include "proto/buffers.h"

namespace encke::client {

bool ChainLink::Bind() {
  if (call) return true;
  const PreparedRequest& request = job->request;
  if (!request.submission().steps().empty() || !request.submission().variants().empty() ||
      request.submission().has_tuning()) {
    return false;
  }
  v1::Submission submission = request.submission();
  for (size_t i = 0; i < request.pooled_inputs.size(); ++i) {
    std::optional<v1::Array> layout = request.pooled_inputs[i].state().layout();
    if (!layout) return false;
    layout->set_pooled(absl::StrCat(i));
    *submission.mutable_arguments(request.pooled_arguments[i])->mutable_array() =
        *std::move(layout);
  }
  absl::StatusOr<v1::Call> bound = BindCall(request.kernels[0], submission);
  if (!bound.ok()) return false;
  for (int i = 0; i < bound->bindings_size(); ++i) {
    const auto kept = request.kept.find(bound->bindings(i).name());
    if (kept == request.kept.end()) continue;
    kept->second.state().SetLayout(bound->bindings(schema::FinalPosition(*bound, i)).buffer());
  }
  v1::Command::Launch launch;
  launch.set_kernel(submission.kernel_hash());
  *launch.mutable_call() = *std::move(bound);
  kind = KindOf(launch, submission);
  call = std::move(*launch.mutable_call());
  return true;
}

void ChainLink::LearnLayouts(const v1::Job& answer) const {
  const PreparedRequest& request = job->request;
  for (size_t i = 0; i < request.pooled_inputs.size(); ++i) {
    const v1::Argument& argument = request.submission().arguments(request.pooled_arguments[i]);
    const auto taken =
        std::ranges::find(answer.taken(), argument.array().pooled(), &v1::Output::name);
    if (taken != answer.taken().end()) request.pooled_inputs[i].state().SetLayout(taken->array());
  }
  for (const v1::Output& output : answer.kept()) {
    const auto kept = request.kept.find(output.name());
    if (kept != request.kept.end()) kept->second.state().SetLayout(output.array());
  }
}

bool ChainLink::CanBeStep() const {
  const Kernel& kernel = job->request.kernels[0];
  // Each job starts with a kernel's variables afresh, and a step does not.
  if (!call || kernel.source().has_binary() || !kernel.prepared().has_signature() ||
      std::ranges::any_of(kernel.prepared().signature().variables(), &v1::Variable::written) ||
      !call->symbols().empty() || call->rounds() > 1 || !call->swaps().empty()) {
    return false;
  }
  return std::ranges::none_of(call->bindings(), [](const v1::Binding& binding) {
    const v1::Array& array = binding.buffer();
    const bool keeps_alias = binding.kept() && array.has_pooled() && !binding.written();
    return binding.returned() || binding.has_same_as() || binding.has_image() || keeps_alias ||
           (array.has_data() && (binding.written() || binding.kept()));
  });
}

}  // namespace encke::client
