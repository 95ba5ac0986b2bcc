#include "worker/run/attempt_batch.h"

#include <algorithm>

#include "proto/buffers.h"
#include "proto/commands.h"
#include "proto/launch_times.h"

namespace encke::worker {

bool IsBatchable(const v1::JobAssignment& job) {
  constexpr double kMaxSeconds = 250e-6;
  const v1::Request& request = job.request();
  const v1::Call& call = request.call();
  const auto is_bulk = [](const v1::Binding& binding) { return schema::IsBulk(binding.buffer()); };
  return job.estimate().measured() && job.estimate().seconds() <= kMaxSeconds &&
         absl::Seconds(request.timeout_seconds()) > kBatchTimeout &&
         job.implementation().variant() == 0 && !request.has_tuning() &&
         request.products().empty() && call.steps().empty() && call.rounds() <= 1 &&
         call.swaps().empty() &&
         call.workload().bytes() <= schema::kMaxBatchBytes / kMaxAttemptsInBatch &&
         std::ranges::none_of(call.bindings(), is_bulk);
}

bool CanShareBatch(const v1::JobAssignment& first, const v1::JobAssignment& second) {
  return first.request().user() == second.request().user() &&
         first.request().kernel() == second.request().kernel() &&
         first.request().call().workload().bytes() == second.request().call().workload().bytes() &&
         first.implementation().ported_to() == second.implementation().ported_to();
}

AttemptBatch::AttemptBatch(std::vector<internal::Execute*> messages)
    : messages_(std::move(messages)) {
  *batch_.mutable_kernels() = messages_[0]->kernels();
  for (internal::Execute* message : messages_) {
    v1::Command::Launch& launch = *batch_.mutable_commands()->add_commands()->mutable_launch();
    launch.set_kernel(batch_.kernels(0));
    launch.mutable_call()->Swap(message->mutable_call());
  }
}

AttemptBatch::~AttemptBatch() {
  auto message = messages_.begin();
  for (v1::Command& command : *batch_.mutable_commands()->mutable_commands()) {
    command.mutable_launch()->mutable_call()->Swap((*message++)->mutable_call());
  }
}

std::vector<Execution> AttemptBatch::Split(Execution execution) const {
  v1::Completion& completion = *execution.done.mutable_completion();
  const auto& commands = batch_.commands().commands();
  if (execution.done.has_failure() || !execution.printed.empty() ||
      std::cmp_not_equal(completion.commands(), commands.size())) {
    return {};
  }
  std::vector<Execution> each(commands.size());
  int next_data = 0;
  for (int i = 0; i < commands.size(); ++i) {
    internal::Done& done = each[i].done;
    done.set_run_seconds(schema::LaunchSeconds(completion, i));
    done.set_uploaded_bytes(execution.done.uploaded_bytes() / commands.size());
    for (const v1::Binding& binding : commands[i].launch().call().bindings()) {
      if (!schema::IsReturnedInline(binding)) continue;
      if (next_data == completion.data_size()) return {};
      done.add_buffers(std::move(*completion.mutable_data(next_data++)));
    }
  }
  // The first job bears any build, as it would alone.
  each[0].was_cold = execution.was_cold;
  each[0].done.set_build_seconds(execution.done.build_seconds());
  return each;
}

}  // namespace encke::worker
