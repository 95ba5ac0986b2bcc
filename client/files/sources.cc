#include "client/files/sources.h"

#include "absl/strings/ascii.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/files/binaries.h"

namespace encke::client {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxSourceBytes = 16 * kMiB;
constexpr int kMaxSourceFiles = 1024;
constexpr size_t kMaxIncludes = 65536;

absl::StatusOr<v1::Api> ApiOf(const KernelOptions& options) {
  if (options.api != v1::API_UNSPECIFIED) return options.api;
  const std::string extension = absl::AsciiStrToLower(options.path.extension().string());
  if (extension == ".cl") return v1::API_OPENCL;
  if (extension == ".cu") return v1::API_CUDA;
  return Invalid("cannot tell the language of '", options.path.string(),
                 "'; name the file .cl for OpenCL C or .cu for CUDA, or give the API");
}

}  // namespace

absl::StatusOr<Sources> Sources::Read(const KernelOptions& options,
                                      const std::string& buffer_prefix) {
  Sources sources;
  sources.include_dirs_ = options.include_dirs;
  sources.headers_ = options.headers;
  v1::KernelSource& source = sources.source_;
  source.set_target(options.target);
  if (options.device) *source.mutable_device() = *options.device;
  source.set_entry(ValidUtf8(options.name));
  const bool is_binary = !options.text && BinaryFormatOf(options.path) != v1::Binary::OPENCL;
  if (is_binary || !options.binary.empty()) {
    if (is_binary && !options.binary.empty()) return Invalid("give one binary, and its source");
    ENCKE_ASSIGN(BinaryFile file, BinaryFile::Read(is_binary ? options.path : options.binary,
                                                   options.board, options.binary_content));
    source.set_api(file.api());
    v1::Array& content = *file.message.mutable_content();
    if (content.has_buffer()) content.mutable_buffer()->insert(0, buffer_prefix);
    *source.mutable_binary() = std::move(file.message);
    sources.binary_bytes_ = std::move(file.bytes);
    if (is_binary || (options.path.empty() && !options.text)) return sources;
  } else if (!options.board.empty()) {
    return Invalid("a board goes with a binary; to choose devices for source, give --require");
  }
  ENCKE_ASSIGN(const v1::Api api, ApiOf(options));
  source.set_api(api);
  for (const std::string& define : options.defines) source.add_defines(ValidUtf8(define));
  for (const std::string& option : options.build_options) {
    source.add_build_options(ValidUtf8(option));
  }
  if (options.text) {
    const fs::path unnamed = api == v1::API_CUDA ? "kernel.cu" : "kernel.cl";
    ENCKE_TRY(
        sources.AddText(options.path.empty() ? unnamed : options.path, *options.text).status());
  } else {
    ENCKE_TRY(sources.AddFile(options.path).status());
  }
  for (const fs::path& path : options.forced_includes) {
    // As compilers do, look in the current folder first, and then as for any other header.
    std::error_code error;
    v1::WantedInclude wanted;
    wanted.set_spelling(path.string());
    ENCKE_ASSIGN(
        const uint32_t index,
        sources.AddFile(fs::exists(path, error) ? path : sources.Find(wanted).value_or(path)));
    source.add_forced_includes(index);
  }
  return sources;
}

absl::Status Sources::Answer(const v1::WantedInclude& wanted) {
  if (wanted.file() >= folders_.size()) {
    return absl::InternalError("the broker asked for a header of a file that it was not sent");
  }
  if (++include_count_ > kMaxIncludes) {
    return Invalid("the kernel has more than ", kMaxIncludes, " #include directives");
  }
  for (const v1::Include& given : source_.files(wanted.file()).includes()) {
    if (given.spelling() == wanted.spelling()) return absl::OkStatus();
  }
  v1::Include include;
  include.set_spelling(wanted.spelling());
  if (const std::optional<fs::path> name = FindInMemory(wanted)) {
    const auto [known, is_new] = index_by_real_path_.emplace(*name, source_.files_size());
    if (is_new) ENCKE_TRY(AddText(*name, headers_.at(*name)).status());
    include.set_file(known->second);
  } else if (const std::optional<fs::path> path = Find(wanted)) {
    ENCKE_ASSIGN(const uint32_t index, AddFile(*path));
    include.set_file(index);
  }
  *source_.mutable_files(wanted.file())->add_includes() = std::move(include);
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> Sources::AddFile(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  // A pipe has no canonical path.
  if (error) real = path;
  if (const auto known = index_by_real_path_.find(real); known != index_by_real_path_.end()) {
    return known->second;
  }
  ENCKE_ASSIGN(std::string text, ReadFile(path, kMaxSourceBytes));
  ENCKE_ASSIGN(const uint32_t index, AddText(path, std::move(text)));
  index_by_real_path_.emplace(std::move(real), index);
  return index;
}

absl::StatusOr<uint32_t> Sources::AddText(const fs::path& path, std::string text) {
  text_bytes_ += text.size();
  if (text_bytes_ > kMaxSourceBytes || source_.files_size() == kMaxSourceFiles) {
    return Invalid("with ", path.string(),
                   " the kernel passes the limit source-bytes or source-files, which are at most ",
                   FormatBytes(kMaxSourceBytes), " and ", kMaxSourceFiles);
  }
  v1::SourceFile& file = *source_.add_files();
  file.set_name(ValidUtf8(path.string()));
  file.set_text(std::move(text));
  folders_.push_back(path.parent_path());
  return folders_.size() - 1;
}

std::optional<fs::path> Sources::FindInMemory(const v1::WantedInclude& wanted) const {
  for (const fs::path& name : {(folders_[wanted.file()] / wanted.spelling()).lexically_normal(),
                               fs::path(wanted.spelling())}) {
    if (headers_.contains(name)) return name;
  }
  return std::nullopt;
}

std::optional<fs::path> Sources::Find(const v1::WantedInclude& wanted) const {
  std::vector<fs::path> folders = include_dirs_;
  if (!wanted.angled() || fs::path(wanted.spelling()).is_absolute()) {
    folders.insert(folders.begin(), folders_[wanted.file()]);
  }
  for (const fs::path& folder : folders) {
    std::error_code error;
    if (fs::path path = folder / wanted.spelling(); fs::is_regular_file(path, error)) return path;
  }
  return std::nullopt;
}

absl::StatusOr<v1::Reading> Sources::ReadWith(
    absl::FunctionRef<absl::StatusOr<v1::Reading>(const v1::KernelSource&)> reader) {
  while (true) {
    ENCKE_ASSIGN(v1::Reading reading, reader(source_));
    if (reading.wanted().empty()) return reading;
    for (const v1::WantedInclude& wanted : reading.wanted()) ENCKE_TRY(Answer(wanted));
  }
}

}  // namespace encke::client
