// A kernel that the broker has parsed, and the options for loading one.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "encke/v1/broker.pb.h"

namespace encke::client {

// With its headers, a kernel is at most 16 MiB in 1,024 files.
struct KernelOptions {
  // The main file, which compiler logs name as it is given here. It may instead be a binary that
  // has no source: .ptx, .cubin, .aocx or .xclbin.
  std::filesystem::path path;
  // If set, this is the source text. `path` then only names it, and may be empty.
  std::optional<std::string> text;
  // May be empty if the source has only one kernel.
  std::string name;
  // If unspecified, the file's extension decides: .cl or .cu, in any letter case.
  v1::Api api = v1::API_UNSPECIFIED;
  // NAME or NAME=VALUE.
  std::vector<std::string> defines;
  // A header in quotes is looked for beside the file that includes it, and then in these folders.
  std::vector<std::filesystem::path> include_dirs;
  // Included before the main file.
  std::vector<std::filesystem::path> forced_includes;
  std::vector<std::string> build_options;
  // If set, this binary runs, and the source only supplies the signature. With an extension other
  // than those above, it is an OpenCL runtime's own binary. It may have at most 1 GiB.
  std::filesystem::path binary;
  // The board that the binary is for, as in v1::Binary. By default it is read from the binary.
  std::string board;
  // Macros whose values the pool chooses for each kind of device, and conditions on them, such as
  // TILE*UNROLL<=64. The first values give the outputs that all others must match.
  std::vector<std::pair<std::string, std::vector<std::string>>> tune;
  std::vector<std::string> tune_if;
  // For floats. By default it depends on their width.
  std::optional<double> tune_tolerance;

  // The rest are for the OpenCL driver. `target` and `device` are as in v1::KernelSource.
  v1::Target target = v1::KERNEL;
  std::optional<v1::VirtualDevice> device;
  // The text of headers by their names, which are found before any file.
  std::map<std::string, std::string> headers;
  // If set, this is the content of `binary`, which then only names it.
  std::optional<std::string> binary_content;
};

// Returned by Client::Load. Immutable, cheap to copy, and usable with any client.
class Kernel {
 public:
  Kernel(v1::KernelSource source, v1::PreparedKernel prepared)
      : content_(std::make_shared<const Content>(Content{std::move(source), std::move(prepared)})) {
  }

  const v1::KernelSource& source() const { return content_->source; }
  // The kernel's hash and signature, and any diagnostics from the broker's reader.
  const v1::PreparedKernel& prepared() const { return content_->prepared; }

 private:
  struct Content {
    v1::KernelSource source;
    v1::PreparedKernel prepared;
  };
  std::shared_ptr<const Content> content_;
};

}  // namespace encke::client
