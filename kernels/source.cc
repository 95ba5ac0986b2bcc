#include "kernels/source.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/text.h"
#include "kernels/build_options.h"
#include "proto/runtimes.h"
#include "trust/crypto.h"

namespace encke::kernels {
namespace {

constexpr size_t kMaxNameBytes = 4096;
constexpr int kMaxLinkedSources = 255;
// The allowance, beyond the text, for names, options and a small binary.
constexpr uint64_t kMaxNamesBytes = 1 * kMiB;

bool HasControls(absl::string_view text) {
  return std::ranges::any_of(text, [](char c) { return c != '\t' && absl::ascii_iscntrl(c); });
}

absl::Status CheckFile(const v1::SourceFile& file, uint32_t file_count) {
  if (file.name().size() > kMaxNameBytes) {
    return Invalid("a source file's name is longer than ", kMaxNameBytes, " bytes");
  }
  const std::string name = file.name().empty() ? "the source" : Printable(file.name());
  if (absl::StartsWith(file.text(), "\xff\xfe") || absl::StartsWith(file.text(), "\xfe\xff")) {
    return Invalid(name, " is UTF-16 or UTF-32 text: save it as UTF-8");
  }
  if (absl::StrContains(file.text(), '\0')) {
    return Invalid(name, " has zero bytes, so it is binary or UTF-16: give source text in UTF-8");
  }
  for (const v1::Include& include : file.includes()) {
    if (include.has_file() && include.file() >= file_count) {
      return Invalid(name, " includes ", Printable(include.spelling()), " as file ", include.file(),
                     ", but the source has only ", file_count);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDefine(absl::string_view define) {
  const absl::string_view name = define.substr(0, define.find_first_of("=("));
  const auto is_letter = [](char c) { return c == '_' || absl::ascii_isalnum(c); };
  if (name.empty() || absl::ascii_isdigit(name[0]) || !std::ranges::all_of(name, is_letter)) {
    return Invalid("the define '", Printable(define), "' is not NAME or NAME=VALUE");
  }
  if (HasControls(define) || absl::EndsWith(absl::StripTrailingAsciiWhitespace(define), "\\")) {
    return Invalid("the define ", name, " must be one line that does not end in a backslash");
  }
  return absl::OkStatus();
}

absl::Status CheckBinary(const v1::Binary& binary, v1::Api api) {
  if (binary.format() == v1::Binary::FORMAT_UNSPECIFIED ||
      !v1::Binary::Format_IsValid(binary.format())) {
    return Invalid("the binary's format is not set");
  }
  const bool cuda = binary.format() == v1::Binary::PTX || binary.format() == v1::Binary::CUBIN;
  if (cuda != (api == v1::API_CUDA)) {
    return Invalid("the binary is for ", cuda ? "CUDA" : "OpenCL", ", but its source is not");
  }
  for (const std::string& text : {binary.name(), binary.board()}) {
    if (text.size() <= kMaxNameBytes && !HasControls(text)) continue;
    return Invalid("a binary's name and board are one line of at most ", kMaxNameBytes, " bytes");
  }
  if (binary.format() == v1::Binary::OPENCL && binary.board().empty()) {
    return Invalid("nothing tells which devices take ", binary.name(), ": give --board NAME");
  }
  if (cuda && !binary.board().empty() && !schema::Architecture::Parse(binary.board())) {
    return Invalid("the board of a CUDA binary is its architecture, such as sm_80");
  }
  const v1::Array& content = binary.content();
  if (!content.data().empty()) return absl::OkStatus();
  if (!content.has_buffer() || content.checksum().empty() || content.size_bytes() == 0) {
    return Invalid("the binary is empty: give its data, or a buffer with its size and checksum");
  }
  if (content.size_bytes() > kMaxBinaryBytes) {
    return Invalid("the binary is past the limit of ", FormatBytes(kMaxBinaryBytes));
  }
  return CheckName("the binary's buffer", content.buffer());
}

// What only the OpenCL driver's sources have.
absl::Status CheckDriverFields(const v1::KernelSource& source) {
  if (source.target() == v1::KERNEL && !source.has_device() && source.linked().empty()) {
    return absl::OkStatus();
  }
  if (source.api() != v1::API_OPENCL || !v1::Target_IsValid(source.target()) ||
      !(source.has_device() || source.has_binary())) {
    return Invalid("a target or linked sources go with OpenCL and a virtual device");
  }
  for (const std::string& extension : source.device().extensions()) {
    if (extension.find_first_of("=(") != std::string::npos || !CheckDefine(extension).ok()) {
      return Invalid("the extension '", Printable(extension), "' is not a name");
    }
  }
  if (source.linked_size() > kMaxLinkedSources) {
    return Invalid("a program is linked from at most ", kMaxLinkedSources + 1, " sources");
  }
  for (const v1::KernelSource& linked : source.linked()) {
    if (source.has_binary() || linked.has_binary() || !linked.has_device() ||
        !linked.linked().empty()) {
      return Invalid("only plain OpenCL sources for a virtual device can be linked");
    }
    ENCKE_TRY(CheckSource(linked));
  }
  return absl::OkStatus();
}

// Measures the shortest chain to each header, since guarded headers may include each other.
uint64_t IncludeDepth(const v1::KernelSource& source) {
  if (source.files().empty()) return 0;
  std::vector<bool> reached(source.files_size());
  std::vector<uint32_t> level = {0};
  reached[0] = true;
  for (uint64_t depth = 0;; ++depth) {
    std::vector<uint32_t> next;
    const auto reach = [&](uint32_t file) {
      if (!reached[file]) next.push_back(file);
      reached[file] = true;
    };
    if (depth == 0) std::ranges::for_each(source.forced_includes(), reach);
    for (const uint32_t file : level) {
      for (const v1::Include& include : source.files(file).includes()) {
        if (include.has_file()) reach(include.file());
      }
    }
    if (next.empty()) return depth;
    level = std::move(next);
  }
}

}  // namespace

absl::Status CheckSource(const v1::KernelSource& source) {
  if (source.api() != v1::API_OPENCL && source.api() != v1::API_CUDA) {
    return Invalid("the source's api is not set: say whether it is OpenCL or CUDA");
  }
  if (source.has_binary()) {
    ENCKE_TRY(CheckBinary(source.binary(), source.api()));
  } else if (source.files().empty()) {
    return Invalid("the source has no files");
  }
  if (source.files_size() > kMaxSourceFiles || source.forced_includes_size() > kMaxSourceFiles) {
    return Invalid("the source has more than ", kMaxSourceFiles,
                   " files, the most that the limit source-files can be: include fewer headers");
  }
  if (const uint64_t size = source.ByteSizeLong(); size > kMaxSourceBytes + kMaxNamesBytes) {
    return Invalid("the source and its headers are ", FormatBytes(size),
                   ", past the limit source-bytes, which is at most ", FormatBytes(kMaxSourceBytes),
                   ": pass large tables as buffers");
  }
  const uint32_t file_count = source.files_size();
  for (const v1::SourceFile& file : source.files()) ENCKE_TRY(CheckFile(file, file_count));
  for (const uint32_t forced : source.forced_includes()) {
    if (forced == 0 || forced >= file_count) {
      return Invalid("the forced include ", forced, " is not one of the source's headers");
    }
  }
  for (const std::string& define : source.defines()) ENCKE_TRY(CheckDefine(define));
  for (const std::string& option : source.build_options()) {
    if (HasControls(option)) {
      return Invalid("the build option '", Printable(option), "' has a control character");
    }
  }
  ENCKE_TRY(CheckBuildOptions(source));
  ENCKE_TRY(CheckDriverFields(source));
  if (source.has_compiled() && (source.api() != v1::API_CUDA || source.has_binary())) {
    return Invalid("a compiled kernel goes with CUDA source");
  }
  if (source.entry().size() > kMaxNameBytes || HasControls(source.entry())) {
    return Invalid("the kernel's name must be one line of at most ", kMaxNameBytes, " bytes");
  }
  return absl::OkStatus();
}

absl::Status CheckSource(const v1::KernelSource& source, const Limits& limits) {
  constexpr char kUseBuffers[] = "pass large tables as buffers";
  ENCKE_TRY(CheckSource(source));
  uint64_t total_bytes = 0;
  for (const v1::KernelSource& linked : source.linked()) {
    ENCKE_TRY(CheckSource(linked, limits));
    for (const v1::SourceFile& file : linked.files()) total_bytes += file.text().size();
  }
  for (const v1::SourceFile& file : source.files()) {
    total_bytes += file.text().size();
    if (&file == &source.files(0)) continue;
    ENCKE_TRY(limits.header_bytes.Check(Printable(file.name()) + " has", file.text().size(),
                                        kUseBuffers));
  }
  ENCKE_TRY(
      limits.source_bytes.Check("the source and its headers come to", total_bytes, kUseBuffers));
  ENCKE_TRY(limits.source_files.Check("the source's files come to", source.files_size(),
                                      "include fewer headers"));
  return limits.include_depth.Check("headers include each other to a depth of",
                                    IncludeDepth(source), "include them from the source itself");
}

// The message has no maps, so equal sources serialize alike.
std::string SourceHash(const v1::KernelSource& source) {
  return absl::BytesToHexString(trust::Sha256(source.SerializeAsString()).substr(0, 16));
}

}  // namespace encke::kernels
