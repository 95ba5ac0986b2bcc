#include "kernels/variant.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "kernels/binding.h"
#include "kernels/dtypes.h"
#include "kernels/members.h"
#include "kernels/scalars.h"
#include "proto/buffers.h"

namespace encke::kernels {
namespace {

// Finds a parameter or a binding by name or number. Returns all.size() if there is none.
template <typename Named>
int PositionAmong(const google::protobuf::RepeatedPtrField<Named>& all, const std::string& name) {
  if (int position = 0; absl::SimpleAtoi(name, &position) && position >= 0) {
    return std::min(position, all.size());
  }
  return std::ranges::find(all, name, &Named::name) - all.begin();
}

class VariantBinder {
 public:
  VariantBinder(const v1::Reading& reading, const v1::Variant& variant, const BoundJob& job)
      : variant_(variant), job_(job), reading_(reading), arguments_(variant.arguments()) {}

  absl::StatusOr<v1::Call> Bind() && {
    if (!reading_.has_signature()) ENCKE_TRY(InferSignature());
    ENCKE_TRY(AddUnlisted());
    v1::Submission submission;
    *submission.mutable_launch() = CompleteLaunch();
    *submission.mutable_symbols() = variant_.symbols();
    for (const v1::SymbolValue& symbol : job_.submission.symbols()) {
      if (variant_.symbols().empty() &&
          std::ranges::count(signature().symbols(), symbol.name(), &v1::Symbol::name) > 0) {
        *submission.add_symbols() = symbol;
      }
    }
    for (const v1::Argument& argument : arguments_) {
      ENCKE_ASSIGN(*submission.add_arguments(), Resolve(argument));
    }
    ENCKE_ASSIGN(v1::Call call, kernels::Bind(reading_, submission));
    ENCKE_TRY(ShareBuffers(call));
    call.mutable_workload()->set_launches(job_.call.workload().launches());
    return call;
  }

 private:
  const v1::Signature& signature() const { return reading_.signature(); }

  absl::StatusOr<int> InJob(const std::string& name) const {
    const int position = PositionAmong(job_.call.bindings(), name);
    if (position < job_.call.bindings_size()) return position;
    return Invalid("the job has no argument ", Quoted(name));
  }

  const v1::Argument& GivenToJob(int position) const {
    return *std::ranges::find_if(job_.submission.arguments(), [&](const v1::Argument& argument) {
      return PositionAmong(job_.call.bindings(), argument.name()) == position;
    });
  }

  absl::StatusOr<v1::Parameter> ParameterLike(const v1::Argument& argument) const {
    const v1::Api api = reading_.program().api();
    std::optional<v1::Parameter> parameter = ImpliedParameter(argument, api);
    if (argument.has_same()) {
      ENCKE_ASSIGN(const int position, InJob(argument.same()));
      parameter = job_.reading.has_signature() ? job_.reading.signature().parameters(position)
                                               : ImpliedParameter(GivenToJob(position), api);
    }
    if (!parameter) return Invalid("argument ", argument.name(), " needs a type, as in int32:5");
    if (argument.has_same() && parameter->lanes() == 3 && api != job_.reading.program().api()) {
      return Invalid("a vector of 3 has another size in the other language: give its source too");
    }
    // A binary does not reveal which buffers it only reads.
    parameter->set_written(!parameter->constant());
    parameter->clear_name();
    return *std::move(parameter);
  }

  // A variant without a signature takes its parameter types from its arguments, or from the job's.
  absl::Status InferSignature() {
    v1::Signature inferred;
    inferred.set_name(KernelName(reading_));
    const bool uses_job_arguments = arguments_.empty();
    for (int i = 0; uses_job_arguments && i < job_.call.bindings_size(); ++i) {
      v1::Argument& argument = *arguments_.Add();
      argument.set_name(absl::StrCat(i));
      argument.set_same(absl::StrCat(i));
    }
    for (int i = 0; i < arguments_.size(); ++i) inferred.add_parameters();
    for (const v1::Argument& argument : arguments_) {
      const int position = PositionAmong(inferred.parameters(), argument.name());
      if (position == arguments_.size()) {
        return Invalid("nothing tells the names of its parameters: give its arguments as a list");
      }
      ENCKE_ASSIGN(*inferred.mutable_parameters(position), ParameterLike(argument));
    }
    const v1::Signature& own = job_.reading.signature();
    if (uses_job_arguments && !variant_.has_launch() && own.has_cost()) {
      *inferred.mutable_cost() = own.cost();
    }
    if (reading_.program().api() == job_.reading.program().api()) {
      *inferred.mutable_symbols() = own.symbols();
      inferred.set_uses_dynamic_shared(uses_job_arguments && own.uses_dynamic_shared());
    }
    *reading_.mutable_signature() = std::move(inferred);
    return absl::OkStatus();
  }

  absl::Status AddUnlisted() {
    const auto& parameters = signature().parameters();
    // The extra entry stands for unknown names, which Bind will refuse.
    std::vector<bool> listed(parameters.size() + 1);
    for (const v1::Argument& argument : arguments_) {
      listed[PositionAmong(parameters, argument.name())] = true;
    }
    for (int i = 0; i < parameters.size() && !listed.back(); ++i) {
      if (listed[i]) continue;
      const std::string& name = parameters[i].name();
      if (!InJob(name).ok()) {
        return Invalid("the job has no argument for its parameter ", Quoted(name),
                       ": give one in the variant's args");
      }
      v1::Argument& argument = *arguments_.Add();
      argument.set_name(name);
      argument.set_same(name);
    }
    return absl::OkStatus();
  }

  // Whatever the variant's launch omits is taken from the job's.
  v1::Launch CompleteLaunch() const {
    v1::Launch launch = variant_.launch();
    const v1::Launch& job_launch = job_.call.launch();
    if (launch.shared_bytes() == 0 && signature().uses_dynamic_shared()) {
      launch.set_shared_bytes(job_launch.shared_bytes());
    }
    if (!launch.global().empty() || !launch.grid().empty()) return launch;
    *launch.mutable_global() = job_launch.global();
    if (launch.offset().empty()) *launch.mutable_offset() = job_launch.offset();
    if (launch.local().empty()) launch.mutable_local()->Swap(launch.mutable_block());
    if (launch.local().empty() && !launch.local_auto() && signature().required_local().empty()) {
      *launch.mutable_local() = job_launch.local();
      launch.set_local_auto(job_launch.local().empty() && job_.submission.launch().local_auto());
    }
    return launch;
  }

  // Resolves same:NAME. A value is encoded again, as its type may differ; a buffer is shared as is.
  absl::StatusOr<v1::Argument> Resolve(const v1::Argument& argument) {
    if (!argument.has_same()) return argument;
    ENCKE_ASSIGN(const int position, InJob(argument.same()));
    const v1::Binding& bound = job_.call.bindings(position);
    const int in_variant = PositionAmong(signature().parameters(), argument.name());
    v1::Argument resolved;
    if (bound.has_buffer() || bound.has_same_as()) {
      const int owner = bound.has_same_as() ? static_cast<int>(bound.same_as()) : position;
      ENCKE_TRY(CheckSameLayout(position, in_variant));
      owners_[in_variant] = owner;
      *resolved.mutable_array() = schema::LayoutOf(job_.call.bindings(owner).buffer());
      resolved.mutable_array()->set_buffer("shared");
    } else {
      resolved = GivenToJob(position);
      if (resolved.has_array()) ENCKE_TRY(CheckSameLayout(position, in_variant));
    }
    resolved.set_name(argument.name());
    return resolved;
  }

  // Raw bytes fit any type, but cannot be right for two kernels whose layouts differ.
  absl::Status CheckSameLayout(int in_job, int in_variant) const {
    if (!job_.reading.has_signature() || in_variant == signature().parameters_size()) {
      return absl::OkStatus();
    }
    const v1::Parameter& theirs = job_.reading.signature().parameters(in_job);
    const v1::Parameter& ours = signature().parameters(in_variant);
    const bool alike = (theirs.lanes() == 3 && ours.lanes() == 3) ||
                       (!theirs.members().empty() && !ours.members().empty());
    if (!alike) return absl::OkStatus();
    if (theirs.element_bytes() == ours.element_bytes()) {
      return Annotate(CheckDtype(ours, StructuredDtype(theirs)).status(), "the struct of ",
                      theirs.name(), " differs from that in the job's kernel");
    }
    return Invalid("the elements of ", theirs.name(), " (", theirs.type_name(), ") have ",
                   theirs.element_bytes(), " bytes in the job's kernel, but ", ours.element_bytes(),
                   " here: use types that lie alike in both, such as vectors of 4");
  }

  absl::Status ShareBuffers(v1::Call& call) const {
    for (int position = 0; position < call.bindings_size(); ++position) {
      v1::Binding& binding = *call.mutable_bindings(position);
      if (!binding.has_buffer()) continue;
      const auto owner = owners_.find(position);
      if (owner == owners_.end()) {
        return Invalid("argument ", binding.name(), " is a buffer, so it must be one of the job's");
      }
      binding.set_same_as(owner->second);
      if (binding.written()) job_.call.mutable_bindings(owner->second)->set_written(true);
    }
    return absl::OkStatus();
  }

  const v1::Variant& variant_;
  const BoundJob& job_;
  v1::Reading reading_;
  google::protobuf::RepeatedPtrField<v1::Argument> arguments_;
  // Maps the position of each of the variant's buffers to its position in the job.
  std::map<int, int> owners_;
};

}  // namespace

absl::StatusOr<v1::Call> BindVariant(const v1::Reading& reading, const v1::Variant& variant,
                                     const BoundJob& job) {
  if (!reading.has_signature() && !reading.program().has_binary() && variant.arguments().empty()) {
    return absl::AbortedError(absl::StrCat(
        "the kernel's declaration could not be read:\n", reading.diagnostics(),
        "Correct the source. If it is right for its device, give the variant's args as a list."));
  }
  return VariantBinder(reading, variant, job).Bind();
}

}  // namespace encke::kernels
