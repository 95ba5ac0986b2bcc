#include "client/internal/contexts/launch_command.h"

#include "absl/strings/numbers.h"
#include "client/internal/contexts/context_engine.h"
#include "kernels/binding.h"
#include "proto/buffers.h"
#include "proto/runtimes.h"

namespace encke::client {
namespace {

// The name of a setting that only a job can have. Null if there is none.
const char* JobSettingIn(const v1::Submission& submission) {
  if (!submission.require().empty() || !submission.prefer().empty() || submission.no_port() ||
      submission.timeout_seconds() != 0 || submission.has_device_timeout_seconds()) {
    return "Require, Prefer, NoPort and the timeouts: set them in the ContextOptions";
  }
  if (submission.has_tuning()) return "a kernel that is tuned: run it as a job";
  if (!submission.keep().empty() || !submission.swaps().empty() || !submission.variants().empty() ||
      !submission.id().empty() || submission.detached() || submission.priority() != 0 ||
      submission.rdma_only()) {
    return "Keep, Swap, Variant, Id, Detach, Priority and RdmaOnly";
  }
  return nullptr;
}

v1::Argument& ArgumentNamed(v1::Submission& submission, const std::string& name) {
  return *std::ranges::find(*submission.mutable_arguments(), name, &v1::Argument::name);
}

// A device faults on an element that is not aligned to its size.
absl::Status CheckAlignment(const v1::Signature& signature, int position, const Range& range) {
  if (position >= signature.parameters_size()) return absl::OkStatus();
  const v1::Parameter& parameter = signature.parameters(position);
  const uint64_t alignment = parameter.element_bytes() & -parameter.element_bytes();
  if (parameter.scalar().empty() || alignment == 0 || range.offset % alignment == 0) {
    return absl::OkStatus();
  }
  return Invalid("argument ", parameter.name(), " (", parameter.type_name(), ") starts at byte ",
                 range.offset, " of its array, which is not a multiple of ", alignment);
}

// A checkpoint has only the arrays, and each kernel has its own copy of a variable.
absl::Status CheckNoVariableIsWritten(const v1::Signature& signature) {
  const auto written = std::ranges::find_if(signature.variables(), &v1::Variable::written);
  if (written == signature.variables().end()) return absl::OkStatus();
  return Invalid(signature.name(), " may write the variable ", written->name(),
                 ", which a context does not keep between launches; pass it as a DeviceArray");
}

// A launch of the kernel, as yet without its call.
absl::StatusOr<LaunchCommand> EmptyLaunchOf(const Kernel& kernel) {
  ENCKE_TRY(CheckNoVariableIsWritten(kernel.prepared().signature()));
  LaunchCommand bound{kernel};
  bound.command.mutable_launch()->set_kernel(kernel.prepared().hash());
  bound.command.mutable_launch()->set_refuse_variables(!kernel.prepared().has_signature());
  return bound;
}

}  // namespace

absl::StatusOr<v1::Call> BindCall(const Kernel& kernel, const v1::Submission& submission) {
  const v1::PreparedKernel& prepared = kernel.prepared();
  if (prepared.has_signature()) {
    return kernels::BindTo(prepared.signature(), prepared.diagnostics(), kernel.source().api(),
                           submission);
  }
  v1::Reading reading;
  reading.set_diagnostics(prepared.diagnostics());
  v1::Program& program = *reading.mutable_program();
  program.set_api(kernel.source().api());
  program.set_entry(kernel.source().entry());
  if (kernel.source().has_binary()) program.mutable_binary();
  return kernels::Bind(reading, submission);
}

absl::StatusOr<LaunchCommand> LaunchCommand::Bind(const Request& request,
                                                  const ContextEngine& engine) {
  const char* setting = JobSettingIn(request.submission_);
  if (!request.kernel_ || !request.steps_.empty() || request.rounds_ != 1) {
    setting = "Sequence and Repeat: call Launch for each step";
  }
  if (!request.outputs_.empty() || !request.buffers_.empty()) {
    setting = "Out and pool buffers: pass a DeviceArray, and Read it";
  }
  if (setting != nullptr) return Invalid("a context's launch does not take ", setting);

  v1::Submission submission = request.submission_;
  for (const auto& [name, array] : request.arrays_) {
    if (array.size_bytes() > schema::kMaxInlineBytes) {
      return Invalid("argument ", name, " is larger than ", FormatBytes(schema::kMaxInlineBytes),
                     "; Upload it, and pass the DeviceArray");
    }
    ENCKE_ASSIGN(*ArgumentNamed(submission, name).mutable_array()->mutable_data(), array.Read());
  }
  for (const auto& [name, value] : request.symbols_) {
    v1::SymbolValue& symbol = *submission.add_symbols();
    symbol.set_name(name);
    symbol.set_dtype(value.layout().dtype);
    ENCKE_ASSIGN(*symbol.mutable_data(), value.Read());
  }
  // The binder keeps an array's name, which here is its position among the request's.
  for (size_t i = 0; i < request.device_arrays_.size(); ++i) {
    ArgumentNamed(submission, request.device_arrays_[i].first)
        .mutable_array()
        ->set_pooled(absl::StrCat(i));
  }

  ENCKE_ASSIGN(LaunchCommand bound, EmptyLaunchOf(*request.kernel_));
  v1::Command::Launch& launch = *bound.command.mutable_launch();
  ENCKE_ASSIGN(*launch.mutable_call(), BindCall(bound.kernel, submission));
  for (int position = 0; position < launch.call().bindings_size(); ++position) {
    v1::Binding& binding = *launch.mutable_call()->mutable_bindings(position);
    binding.clear_returned();
    if (binding.has_buffer() && !binding.buffer().has_pooled() && binding.written()) {
      return Invalid("the kernel may write argument ", binding.name(),
                     ", and that would be lost; pass a DeviceArray from Upload or Zeros");
    }
    size_t index = 0;
    if (!absl::SimpleAtoi(binding.buffer().pooled(), &index)) continue;
    ENCKE_ASSIGN(const Range range, RangeOf(request.device_arrays_[index].second, engine));
    if (!binding.has_image()) {
      ENCKE_TRY(CheckAlignment(bound.kernel.prepared().signature(), position, range));
    }
    range.CopyTo(*launch.add_ranges());
    if (binding.written()) bound.written.push_back(range);
    // The log keeps the command, and nobody needs these any more.
    binding.mutable_buffer()->clear_dtype();
    binding.mutable_buffer()->clear_shape();
  }
  return bound;
}

absl::StatusOr<LaunchCommand> LaunchCommand::OfCall(const Kernel& kernel, v1::Call call,
                                                    std::span<const DeviceArray> arrays,
                                                    const ContextEngine& engine) {
  ENCKE_ASSIGN(LaunchCommand bound, EmptyLaunchOf(kernel));
  v1::Command::Launch& launch = *bound.command.mutable_launch();
  const v1::Signature& signature = kernel.prepared().signature();
  for (int position = 0; position < call.bindings_size(); ++position) {
    v1::Binding& binding = *call.mutable_bindings(position);
    if (!binding.has_buffer()) continue;
    if (arrays.empty()) return Invalid("a call needs an array for each of its buffers");
    ENCKE_ASSIGN(const Range range, RangeOf(arrays.front(), engine));
    arrays = arrays.subspan(1);
    binding.mutable_buffer()->set_pooled("");
    binding.mutable_buffer()->set_size_bytes(range.size_bytes);
    if (position < signature.parameters_size() &&
        signature.parameters(position).kind() == v1::Parameter::BUFFER) {
      binding.set_written(signature.parameters(position).written());
    }
    range.CopyTo(*launch.add_ranges());
    if (binding.written()) bound.written.push_back(range);
  }
  if (std::optional<v1::Workload> workload = kernels::WorkloadOf(signature, call)) {
    *call.mutable_workload() = *std::move(workload);
  } else {
    call.mutable_workload()->set_work_items(schema::WorkItemsOf(call.launch()));
  }
  *launch.mutable_call() = std::move(call);
  return bound;
}

}  // namespace encke::client
