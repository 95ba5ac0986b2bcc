#include "cuda/runtime/command_stream.h"

#include <cstdio>

#include "absl/strings/match.h"
#include "proto/ports.h"

namespace encke::cudart {

client::ProgramPool& CommandStream::pool() {
  if (pool_) return *pool_;
  absl::StatusOr<client::ProgramPool> found = client::ProgramPool::Connect();
  if (!found.ok()) Say(found.status().message());
  Require(found.ok(), cudaErrorNoDevice);
  found->settings.context.api = v1::API_CUDA;
  // What kernels print keeps its place among what the host prints.
  found->settings.context.on_print = [](std::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
  };
  return pool_.emplace(*std::move(found));
}

client::Context& CommandStream::context() {
  Require(fault_ == cudaSuccess, fault_);
  if (!context_) context_ = ValueOf(pool().OpenContext(++contexts_opened_));
  return *context_;
}

void CommandStream::Check(const absl::Status& status) {
  if (status.ok()) return;
  const auto says = [&](const char* text) { return absl::StrContains(status.message(), text); };
  if (client::FailureKindOf(status) != v1::Failure::CRASH || says(schema::kLanesApart))
    Stop(status.message());
  Say(status.message());
  const bool asserted = says(schema::kAssertionFailed) || says("CUDA_ERROR_ASSERT");
  asserted ? NoteFailedAssertion() : NoteUncheckedFailure();
  throw Error{fault_ = asserted ? cudaErrorAssert : cudaErrorIllegalAddress};
}

const client::Event& CommandStream::Queued(absl::StatusOr<client::Event> command) {
  return latest_.emplace(ValueOf(std::move(command)));
}

void CommandStream::Finish() {
  if (context_) Check(context().Finish());
}

void CommandStream::Reset() {
  latest_.reset();
  context_.reset();
  fault_ = cudaSuccess;
}

}  // namespace encke::cudart
