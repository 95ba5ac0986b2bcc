// A kernel that a broker has read.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "encke/v1/broker.pb.h"

namespace encke::client {

// With its headers, a kernel is at most 16 MiB in 1,024 files.
struct KernelOptions {
  // The main file, named in compiler logs as it is given here. Or a binary that has no source:
  // .ptx, .cubin, .aocx or .xclbin.
  std::filesystem::path path;
  // If set, the source. `path` then only names it, and may be empty.
  std::optional<std::string> text;
  // May be empty if the source has only one kernel.
  std::string name;
  // If unspecified, by the file's extension: .cl or .cu, in any letter case.
  v1::Api api = v1::API_UNSPECIFIED;
  // NAME or NAME=VALUE.
  std::vector<std::string> defines;
  // A header in quotes is sought beside the file that includes it, and then here.
  std::vector<std::filesystem::path> include_dirs;
  // Included before the main file.
  std::vector<std::filesystem::path> forced_includes;
  std::vector<std::string> build_options;
  // If set, this runs, and the source only tells its parameters. With an extension other than those
  // above, it is an OpenCL runtime's own binary. At most 1 GiB.
  std::filesystem::path binary;
  // As in v1::Binary. By default, what the file says.
  std::string board;
};

// From Client::Load. Immutable, cheap to copy, and good for any client.
class Kernel {
 public:
  Kernel(v1::KernelSource source, v1::PreparedKernel prepared)
      : content_(std::make_shared<const Content>(Content{std::move(source), std::move(prepared)})) {
  }

  const v1::KernelSource& source() const { return content_->source; }
  // The hash, the signature, and any complaints of the broker's reader.
  const v1::PreparedKernel& prepared() const { return content_->prepared; }

 private:
  struct Content {
    v1::KernelSource source;
    v1::PreparedKernel prepared;
  };
  std::shared_ptr<const Content> content_;
};

}  // namespace encke::client
