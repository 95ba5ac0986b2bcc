#include "kernels/port/compiled_kernel.h"

#include "base/text.h"
#include "kernels/read.h"
#include "kernels/reader/hazards/hazards.h"
#include "kernels/reader/mangling.h"
#include "kernels/reader/needs.h"
#include "kernels/reader/reader.h"

namespace encke::kernels {
namespace {

// The client wrote these texts, and other users may see them.
template <typename Holder>
void CleanNeeds(Holder& holder) {
  for (std::string& need : *holder.mutable_needs()) need = Printable(need);
  for (v1::Need& need : *holder.mutable_causes()) {
    need.set_capability(Printable(need.capability()));
    need.set_cause(Printable(need.cause()));
  }
}

v1::Signature Cleaned(v1::Signature signature) {
  signature.set_name(Printable(signature.name()));
  signature.clear_symbols();
  signature.clear_variables();
  CleanNeeds(signature);
  for (v1::Parameter& parameter : *signature.mutable_parameters()) {
    parameter.set_name(Printable(parameter.name()));
    parameter.set_type_name(Printable(parameter.type_name()));
    parameter.clear_members();
  }
  return signature;
}

// Takes only what the porter makes, so that the program can do no more than OpenCL source can.
v1::Port CleanedPort(const v1::CompiledKernel& compiled) {
  v1::Port port = compiled.port();
  port.set_refusal(Printable(port.refusal()));
  CleanNeeds(port);
  port.clear_program();
  const v1::Program& given = compiled.port().program();
  if (given.files().empty()) return port;
  v1::Program& program = *port.mutable_program();
  program.set_api(v1::API_OPENCL);
  program.set_ported(true);
  program.set_entry(Printable(given.entry()));
  program.add_files()->set_name("port.cl");
  program.mutable_files(0)->set_text(given.files(0).text());
  program.set_barrier_free(given.barrier_free());
  *program.mutable_extras() = given.extras();
  constexpr char kFlush[] = "-cl-denorms-are-zero";
  if (std::ranges::count(given.build_options(), kFlush) > 0) program.add_build_options(kFlush);
  hazards::AddHazards(program, compiled.signature().uses_groups());
  return port;
}

// Empty if NVRTC's build of what the reader found would take the same calls.
std::string WhyNotNative(const v1::Reading& found, const v1::CompiledKernel& compiled) {
  if (IsForLambda(compiled.name())) return "it is for a lambda of the host";
  if (!found.diagnostics().empty()) return RefusalForErrors(found.diagnostics());
  if (!found.has_signature()) return "its name is from host code";
  const auto same_size = [](const v1::Parameter& a, const v1::Parameter& b) {
    return a.kind() == b.kind() && a.element_bytes() == b.element_bytes();
  };
  const v1::Signature& signature = found.signature();
  if (!std::ranges::equal(signature.parameters(), compiled.signature().parameters(), same_size)) {
    return "its parameters depend on the host's headers";
  }
  const auto& extras = compiled.extras();
  if (std::ranges::count(extras, v1::Extra::TEXELS, &v1::Extra::kind) > 0) {
    return "it takes a texture or a surface";
  }
  // Another architecture's branch may use more variables than `encke cc` saw.
  const auto is_kept = [&](const std::string& name, bool written) {
    const auto extra = std::ranges::find(extras, name, &v1::Extra::name);
    return extra != extras.end() && (extra->written() || !written) &&
           std::ranges::count(extras, name, &v1::Extra::name) == 1;
  };
  for (const v1::Symbol& symbol : signature.symbols()) {
    if (!is_kept(symbol.name(), false)) return "it may use the variable " + symbol.name();
  }
  for (const v1::Variable& variable : signature.variables()) {
    if (!is_kept(variable.name(), variable.written()) || variable.in_function()) {
      return "it may use the variable " + variable.name();
    }
  }
  return "";
}

}  // namespace

v1::Reading ReadCompiledKernel(const v1::KernelSource& source) {
  const v1::CompiledKernel& compiled = source.compiled();
  const v1::Reading found = ReadSource(source).reading;
  v1::Reading reading;
  v1::Signature& signature = *reading.mutable_signature() = Cleaned(compiled.signature());
  *reading.mutable_port() = CleanedPort(compiled);
  v1::Program& program = *reading.mutable_program();
  if (const std::string cause = WhyNotNative(found, compiled); !cause.empty()) {
    RequirePort(cause, signature);
    program.set_api(v1::API_CUDA);
    program.add_files()->set_name("none.cu");
    return reading;
  }
  program = found.program();
  *program.mutable_extras() = compiled.extras();
  for (const v1::Variable& variable : found.signature().variables()) {
    program.add_symbols(variable.name());
  }
  for (int i = 0; i < signature.parameters_size(); ++i) {
    if (found.signature().parameters(i).written())
      signature.mutable_parameters(i)->set_written(true);
  }
  return reading;
}

}  // namespace encke::kernels
