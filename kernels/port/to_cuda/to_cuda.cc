#include "kernels/port/to_cuda/to_cuda.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "kernels/port/to_cuda/printer.h"
#include "kernels/port/to_cuda/support.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::to_cuda {
namespace {

constexpr char kLaunchDeclaration[] =
    "// The global offset (3), the global size (3) and the number of dimensions, or else zeros.\n"
    "extern \"C\" { __constant__ unsigned long long encke_launch[7]; }\n";
constexpr char kSharedDeclaration[] =
    "extern __shared__ __align__(128) unsigned char encke_shared[];\n";

// Clang has applied these, or they allow shortcuts, or they ask for what a port does anyway.
constexpr char kOptionsWithoutEffect[] =
    "-cl-finite-math-only -cl-fp32-correctly-rounded-divide-sqrt -cl-kernel-arg-info "
    "-cl-mad-enable -cl-no-signed-zeros -cl-no-subgroup-ifp -cl-opt-disable "
    "-cl-single-precision-constant -cl-std=CL1.0 -cl-std=CL1.1 -cl-std=CL1.2 -cl-std=CL2.0 "
    "-cl-std=CL3.0 -cl-strict-aliasing -cl-uniform-work-group-size -cl-unsafe-math-optimizations "
    "-g -w -Werror";

// Translates the program's OpenCL build options, and refuses any whose effect is unknown.
std::vector<std::string> NvrtcOptions(const v1::Program& program) {
  const std::vector<std::string> words = absl::StrSplit(absl::StrJoin(program.build_options(), " "),
                                                        absl::ByAnyChar(" \t"), absl::SkipEmpty());
  bool relaxed = false;
  bool flushed = false;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (word.starts_with("-D") || word.starts_with("-U") || word.starts_with("-I")) {
      if (word.size() == 2) ++at;
    } else if (word == "-cl-fast-relaxed-math") {
      relaxed = true;
    } else if (word == "-cl-denorms-are-zero") {
      flushed = true;
    } else if (!MatchesPattern(word, kOptionsWithoutEffect)) {
      throw Refusal{"the build option " + word};
    }
  }
  std::vector<std::string> options;
  // --use_fast_math goes further than OpenCL allows: its powf fails on a negative base.
  if (relaxed && std::ranges::count(words, "-cl-fp32-correctly-rounded-divide-sqrt") == 0) {
    options = {"--prec-div=false", "--prec-sqrt=false"};
  }
  if (flushed) options.emplace_back("--ftz=true");
  return options;
}

std::string Paragraphs(std::initializer_list<absl::string_view> parts) {
  std::string text;
  for (absl::string_view part : parts) {
    part = absl::StripTrailingAsciiWhitespace(part);
    if (!part.empty()) absl::StrAppend(&text, text.empty() ? "" : "\n", part, "\n");
  }
  return text;
}

// Assembles the source file. Its namespace lets the user's names and OpenCL's types hide CUDA's.
std::string FileOf(const PrintResult& printed, const std::vector<std::string>& options) {
  const std::string& functions = printed.overloads.functions();
  std::string support = Paragraphs({SupportFor(functions + printed.code), functions});
  if (!support.empty()) support = Paragraphs({"namespace cl {", support, "}  // namespace cl"});
  const std::string body = Paragraphs({printed.overloads.operators(), support, printed.code});

  std::string heading = "// Ported from OpenCL C by Encke.";
  if (!options.empty()) absl::StrAppend(&heading, " Build with ", absl::StrJoin(options, " "));
  return Paragraphs({heading, absl::StrContains(body, "encke_launch") ? kLaunchDeclaration : "",
                     absl::StrContains(body, "encke_shared") ? kSharedDeclaration : "",
                     "namespace ported {", TypeNamesFor(body), body, "}  // namespace ported"});
}

}  // namespace

v1::Port PortToCuda(const Original& original) {
  std::vector<std::string> options = NvrtcOptions(original.program);
  Diagnostics diag(original.context, {});
  const PrintResult printed = Printer(original, diag).Print();
  if (printed.forbids_contraction) options.emplace_back("--fmad=false");
  if (printed.uses_designators) options.emplace_back("--std=c++20");
  if (printed.uses_int128) options.emplace_back("--device-int128");

  v1::Port port;
  v1::Program& program = *port.mutable_program();
  program.set_api(v1::API_CUDA);
  program.set_entry("ported::" + printed.entry);
  v1::ProgramFile& file = *program.add_files();
  file.set_name(printed.entry + ".cu");
  file.set_text(FileOf(printed, options));
  program.mutable_build_options()->Add(options.begin(), options.end());
  program.set_guarded(printed.guarded);
  program.set_reserved_shared_bytes(printed.reserved_shared_bytes);
  port.set_static_local_bytes(printed.static_local_bytes);
  SetNeeds(diag.causes(), port);
  return port;
}

}  // namespace encke::kernels::to_cuda
