#include "kernels/reader/flatten.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "kernels/reader/device_macros.h"

namespace encke::kernels {
namespace {

std::string FlatName(uint32_t index) { return absl::StrCat("encke-header-", index, ".h"); }

std::string LineDirective(const std::string& name) {
  // A question mark could start a trigraph.
  const std::string escaped =
      absl::StrReplaceAll(Printable(name.empty() ? "<source>" : name),
                          {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", " "}, {"\t", " "}, {"?", "\\?"}});
  return absl::StrCat("#line 1 \"", escaped, "\"\n");
}

// Whether a compiler would look for this header outside its include folders, on its own host.
bool EscapesIncludePath(const std::string& spelling) {
  const std::filesystem::path path = absl::StrReplaceAll(spelling, {{"\\", "/"}});
  return path.is_absolute() || std::ranges::count(path, "..") > 0;
}

// A header name that exists on no host, worded so that the compiler's error explains the problem.
std::string RejectedHeaderName(const std::string& spelling) {
  return "not a file of this job: " +
         absl::StrReplaceAll(Printable(spelling),
                             {{"/", " "}, {"\\", " "}, {"\"", " "}, {"\n", " "}});
}

std::string Preamble(const v1::KernelSource& source) {
  std::string text = LineDirective("<command line>");
  for (const std::string& define : source.defines()) {
    const size_t equals = define.find('=');
    absl::StrAppend(&text, "#define ", define.substr(0, equals), " ",
                    equals == std::string::npos ? "1" : define.substr(equals + 1), "\n");
  }
  for (const uint32_t index : source.forced_includes()) {
    absl::StrAppend(&text, "#include \"", FlatName(index), "\"\n");
  }
  return text;
}

}  // namespace

Flattener::Flattener(const v1::KernelSource& source, std::string pins)
    : source_(source), pins_(std::move(pins)), preamble_(Preamble(source)) {
  CollectNames(preamble_, names_);
  for (const v1::SourceFile& given : source.files()) {
    File& file = files_.emplace_back();
    file.text = NormaliseText(given.text());
    file.headers = CollectNames(file.text, names_);
    for (const v1::Include& include : given.includes()) {
      file.answers[include.spelling()] =
          include.has_file() ? std::optional(include.file()) : std::nullopt;
    }
  }
  if (!source.has_device()) return;
  pins_ += PinVirtualDevice(source, names_);
  names_.defined.insert(kVirtualDeviceMacro);
}

std::vector<v1::WantedInclude> Flattener::Wanted() const {
  std::vector<v1::WantedInclude> wanted;
  for (size_t index = 0; index < files_.size(); ++index) {
    std::set<std::string> asked;
    for (const HeaderUse& use : files_[index].headers) {
      const std::string spelling = ValidUtf8(use.spelling);
      if (spelling.empty() || files_[index].answers.contains(spelling)) continue;
      if (!asked.insert(spelling).second) continue;
      v1::WantedInclude& include = wanted.emplace_back();
      include.set_file(index);
      include.set_spelling(spelling);
      include.set_angled(use.angled);
    }
  }
  return wanted;
}

void Flattener::Append(uint32_t index, v1::ProgramFile& out) {
  File& file = files_[index];
  std::string& text = *out.mutable_text();
  text += LineDirective(source_.files(index).name());
  size_t copied = 0;
  for (HeaderUse& use : file.headers) {
    text.append(file.text, copied, use.begin - copied);
    copied = use.end;
    const std::string operand = file.text.substr(use.begin, use.end - use.begin);
    const auto answer = file.answers.find(use.spelling);
    const bool found = !use.spelling.empty() && answer != file.answers.end() && answer->second;
    if (found || EscapesIncludePath(use.spelling)) {
      // Newlines in the operand are kept, so that later lines keep their numbers.
      absl::StrAppend(&text, "\"",
                      found ? FlatName(*answer->second) : RejectedHeaderName(use.spelling), "\"",
                      std::string(std::ranges::count(operand, '\n'), '\n'));
      continue;
    }
    if (use.computed)
      computed_.push_back({out.name(), text.size(), text.size() + operand.size(), &use});
    text += operand;
  }
  text.append(file.text, copied);
}

v1::Program Flattener::Flatten() {
  computed_.clear();
  v1::Program program;
  program.set_api(source_.api());
  program.set_target(source_.target());
  *program.mutable_build_options() = source_.build_options();
  v1::ProgramFile& main = *program.add_files();
  main.set_name(source_.api() == v1::API_CUDA ? "encke-main.cu" : "encke-main.cl");
  main.set_text(pins_ + preamble_);
  Append(0, main);

  // If the main file is itself included, it appears a second time, without the preamble.
  std::set<uint32_t> included(source_.forced_includes().begin(), source_.forced_includes().end());
  for (const File& file : files_) {
    for (const auto& [spelling, index] : file.answers) {
      if (index) included.insert(*index);
    }
  }
  for (const uint32_t index : included) {
    v1::ProgramFile& header = *program.add_files();
    header.set_name(FlatName(index));
    Append(index, header);
  }
  return program;
}

HeaderUse* Flattener::ComputedAt(const std::string& program_file, size_t offset) {
  const auto site = std::ranges::find_if(computed_, [&](const ComputedInclude& s) {
    return s.program_file == program_file && s.begin <= offset && offset < s.end;
  });
  return site == computed_.end() ? nullptr : site->use;
}

}  // namespace encke::kernels
