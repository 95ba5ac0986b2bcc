#include "kernels/port/to_cuda/to_cuda.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "kernels/port/to_cuda/build_options.h"
#include "kernels/port/to_cuda/printer.h"
#include "kernels/port/to_cuda/support.h"

namespace encke::kernels {
namespace {

constexpr char kLaunchDeclaration[] =
    "// The global offset (3), the global size (3) and the number of dimensions, or else zeros.\n"
    "extern \"C\" { __constant__ unsigned long long encke_launch[7]; }\n";
constexpr char kSharedDeclaration[] =
    "extern __shared__ __align__(128) unsigned char encke_shared[];\n";

std::string Paragraphs(std::initializer_list<absl::string_view> parts) {
  std::string text;
  for (absl::string_view part : parts) {
    part = absl::StripTrailingAsciiWhitespace(part);
    if (!part.empty()) absl::StrAppend(&text, text.empty() ? "" : "\n", part, "\n");
  }
  return text;
}

// The namespace lets the source's names, and OpenCL's vector types, hide CUDA's.
std::string FileOf(const to_cuda::PrintResult& printed, const std::vector<std::string>& options) {
  const std::string& functions = printed.overloads.functions();
  std::string support = Paragraphs({to_cuda::SupportFor(functions + printed.code), functions});
  if (!support.empty()) support = Paragraphs({"namespace cl {", support, "}  // namespace cl"});
  const std::string body = Paragraphs({printed.overloads.operators(), support, printed.code});

  std::string heading = "// Ported from OpenCL C by Encke.";
  if (!options.empty()) absl::StrAppend(&heading, " Build with ", absl::StrJoin(options, " "));
  return Paragraphs({heading, absl::StrContains(body, "encke_launch") ? kLaunchDeclaration : "",
                     absl::StrContains(body, "encke_shared") ? kSharedDeclaration : "",
                     "namespace ported {", to_cuda::TypeNamesFor(body), body,
                     "}  // namespace ported"});
}

}  // namespace

v1::Port PortToCuda(const Original& original) {
  v1::Port port;
  absl::StatusOr<std::vector<std::string>> options = to_cuda::NvrtcOptions(original.program);
  if (!options.ok()) {
    port.set_refusal(std::string(options.status().message()));
    return port;
  }
  const to_cuda::PrintResult printed = to_cuda::Printer::Print(original);
  if (!printed.refusal.empty()) {
    port.set_refusal(printed.refusal);
    return port;
  }
  if (printed.forbids_contraction) options->emplace_back("--fmad=false");
  if (printed.uses_designators) options->emplace_back("--std=c++20");
  if (printed.uses_int128) options->emplace_back("--device-int128");

  v1::Program& program = *port.mutable_program();
  program.set_api(v1::API_CUDA);
  program.set_entry("ported::" + printed.entry);
  v1::ProgramFile& file = *program.add_files();
  file.set_name(printed.entry + ".cu");
  file.set_text(FileOf(printed, *options));
  program.mutable_build_options()->Add(options->begin(), options->end());
  program.set_guarded(printed.guarded);
  program.set_reserved_shared_bytes(printed.reserved_shared_bytes);
  port.set_static_local_bytes(printed.static_local_bytes);
  if (!printed.double_at.empty()) {
    port.add_needs("fp64");
    v1::Need& need = *port.add_causes();
    need.set_capability("fp64");
    need.set_cause("a double at " + printed.double_at);
  }
  return port;
}

}  // namespace encke::kernels
