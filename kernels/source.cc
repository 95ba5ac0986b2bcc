#include "kernels/source.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/runtimes.h"

namespace encke::kernels {
namespace {

constexpr size_t kMaxNameBytes = 4096;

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
    return Invalid("the source has more than ", kMaxSourceFiles, " files: include fewer headers");
  }
  if (const uint64_t size = source.ByteSizeLong(); size > kMaxSourceBytes) {
    return Invalid("the source and its headers are ", FormatBytes(size), ", past the limit of ",
                   FormatBytes(kMaxSourceBytes), ": pass large tables as buffers");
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
  if (source.entry().size() > kMaxNameBytes || HasControls(source.entry())) {
    return Invalid("the kernel's name must be one line of at most ", kMaxNameBytes, " bytes");
  }
  return absl::OkStatus();
}

// The message has no maps, so equal sources serialize alike.
std::string SourceHash(const v1::KernelSource& source) {
  return Digest(source.SerializeAsString());
}

}  // namespace encke::kernels
