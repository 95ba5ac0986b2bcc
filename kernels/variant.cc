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

// Of a parameter or a binding, by its name or its number. Past the last if there is no such.
template <typename Named>
int PlaceAmong(const google::protobuf::RepeatedPtrField<Named>& all, const std::string& name) {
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
    if (!reading_.has_signature()) ENCKE_TRY(BorrowSignature());
    ENCKE_TRY(AddUnlisted());
    v1::Submission alone;
    *alone.mutable_launch() = CompleteLaunch();
    *alone.mutable_symbols() = variant_.symbols();
    for (const v1::SymbolValue& symbol : job_.submission.symbols()) {
      if (variant_.symbols().empty() &&
          std::ranges::count(signature().symbols(), symbol.name(), &v1::Symbol::name) > 0) {
        *alone.add_symbols() = symbol;
      }
    }
    for (const v1::Argument& argument : arguments_) {
      ENCKE_ASSIGN(*alone.add_arguments(), Resolve(argument));
    }
    ENCKE_ASSIGN(v1::Call call, kernels::Bind(reading_, alone));
    ENCKE_TRY(ShareBuffers(call));
    call.mutable_workload()->set_launches(job_.call.workload().launches());
    return call;
  }

 private:
  const v1::Signature& signature() const { return reading_.signature(); }

  absl::StatusOr<int> InJob(const std::string& name) const {
    const int position = PlaceAmong(job_.call.bindings(), name);
    if (position < job_.call.bindings_size()) return position;
    return Invalid("the job has no argument ", Quoted(name));
  }

  const v1::Argument& GivenToJob(int position) const {
    return *std::ranges::find_if(job_.submission.arguments(), [&](const v1::Argument& argument) {
      return PlaceAmong(job_.call.bindings(), argument.name()) == position;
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
    // Nothing tells what a binary leaves alone.
    parameter->set_written(!parameter->constant());
    parameter->clear_name();
    return *std::move(parameter);
  }

  // Without source, a kernel is taken to be declared as the job's own, in its own order.
  absl::Status BorrowSignature() {
    v1::Signature borrowed;
    borrowed.set_name(KernelName(reading_));
    const bool as_the_job = arguments_.empty();
    for (int i = 0; as_the_job && i < job_.call.bindings_size(); ++i) {
      v1::Argument& argument = *arguments_.Add();
      argument.set_name(absl::StrCat(i));
      argument.set_same(absl::StrCat(i));
    }
    for (int i = 0; i < arguments_.size(); ++i) borrowed.add_parameters();
    for (const v1::Argument& argument : arguments_) {
      const int position = PlaceAmong(borrowed.parameters(), argument.name());
      if (position == arguments_.size()) {
        return Invalid("nothing tells the names of its parameters: give its arguments as a list");
      }
      ENCKE_ASSIGN(*borrowed.mutable_parameters(position), ParameterLike(argument));
    }
    const v1::Signature& own = job_.reading.signature();
    if (as_the_job && !variant_.has_launch() && own.has_cost()) {
      *borrowed.mutable_cost() = own.cost();
    }
    if (reading_.program().api() == job_.reading.program().api()) {
      *borrowed.mutable_symbols() = own.symbols();
      borrowed.set_uses_dynamic_shared(as_the_job && own.uses_dynamic_shared());
    }
    *reading_.mutable_signature() = std::move(borrowed);
    return absl::OkStatus();
  }

  absl::Status AddUnlisted() {
    const auto& parameters = signature().parameters();
    // The last is for names that Bind will refuse.
    std::vector<bool> listed(parameters.size() + 1);
    for (const v1::Argument& argument : arguments_) {
      listed[PlaceAmong(parameters, argument.name())] = true;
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

  // What it leaves out is the job's.
  v1::Launch CompleteLaunch() const {
    v1::Launch launch = variant_.launch();
    const v1::Launch& jobs = job_.call.launch();
    if (launch.shared_bytes() == 0 && signature().uses_dynamic_shared()) {
      launch.set_shared_bytes(jobs.shared_bytes());
    }
    if (!launch.global().empty() || !launch.grid().empty()) return launch;
    *launch.mutable_global() = jobs.global();
    if (launch.offset().empty()) *launch.mutable_offset() = jobs.offset();
    if (launch.local().empty()) launch.mutable_local()->Swap(launch.mutable_block());
    if (launch.local().empty() && !launch.local_auto() && signature().required_local().empty()) {
      *launch.mutable_local() = jobs.local();
      launch.set_local_auto(jobs.local().empty() && job_.submission.launch().local_auto());
    }
    return launch;
  }

  // A value is encoded afresh, since its type may differ here. A buffer's bytes cannot be.
  absl::StatusOr<v1::Argument> Resolve(const v1::Argument& argument) {
    if (!argument.has_same()) return argument;
    ENCKE_ASSIGN(const int position, InJob(argument.same()));
    const v1::Binding& bound = job_.call.bindings(position);
    const int here = PlaceAmong(signature().parameters(), argument.name());
    v1::Argument resolved;
    if (bound.has_buffer() || bound.has_same_as()) {
      const int owner = bound.has_same_as() ? static_cast<int>(bound.same_as()) : position;
      ENCKE_TRY(CheckSameLayout(position, here));
      owners_[here] = owner;
      *resolved.mutable_array() = schema::LayoutOf(job_.call.bindings(owner).buffer());
      resolved.mutable_array()->set_buffer("shared");
    } else {
      resolved = GivenToJob(position);
      if (resolved.has_array()) ENCKE_TRY(CheckSameLayout(position, here));
    }
    resolved.set_name(argument.name());
    return resolved;
  }

  // Raw bytes fit any type, but cannot be right for two that differ.
  absl::Status CheckSameLayout(int in_job, int here) const {
    if (!job_.reading.has_signature() || here == signature().parameters_size()) {
      return absl::OkStatus();
    }
    const v1::Parameter& theirs = job_.reading.signature().parameters(in_job);
    const v1::Parameter& ours = signature().parameters(here);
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
  // From the position of each of its buffers to that among the job's.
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
