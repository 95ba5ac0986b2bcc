// The flags that describe a kernel and a job, and their conversion to the client library's types.
#pragma once

#include <vector>

#include "cli/input/syntax.h"
#include "client/request.h"

namespace encke::cli {

struct KernelFlags {
  std::string source;
  std::string kernel;
  std::string api;
  Words defines;
  Words include_dirs;
  Words includes;
  Words build_options;
  std::string binary;
  std::string board;
  Words tune;
  Words tune_if;
  OptionalText tune_tolerance;
};

// These come from the command line of `run`, or from a variant file.
struct RequestFlags : KernelFlags {
  OptionalText global;
  OptionalText local;
  OptionalText grid;
  OptionalText block;
  OptionalText offset;
  OptionalText shared;

  Words arguments;
  Words symbols;
  Words outputs;
  Words keep;
  std::string order;
  OptionalText repeat;
  Words swaps;
  bool rdma_only = false;

  Words require;
  Words prefer;
  OptionalText priority;
  OptionalText timeout;
  OptionalText device_timeout;
  OptionalText id;
  bool detach = false;
  OptionalText batch;
  Words tags;
  bool no_port = false;
};

// Declares the flags that `run` and `port` share: all but the source, --binary and --board.
void DefineKernelFlags(Syntax& command, KernelFlags& flags);
// These three declare sections that `run` and `tune` share.
void DefineTuningFlags(Syntax& command, KernelFlags& flags);
void DefineLaunchFlags(Syntax& command, RequestFlags& flags);
void DefineInputFlags(Syntax& command, RequestFlags& flags);

absl::StatusOr<client::KernelOptions> KernelOptionsFrom(const KernelFlags& flags);
absl::StatusOr<client::Request> RequestFrom(const RequestFlags& flags, client::Kernel kernel);
absl::StatusOr<std::vector<client::Output>> OutputsFrom(const Words& outs);

absl::StatusOr<std::optional<client::Order>> OrderFlag(const std::string& text);
absl::StatusOr<client::Array> OpenArray(const std::string& flag, absl::string_view path,
                                        std::optional<client::Order> order);
// Parses ID, buffer:ID or job:ID:NAME. `what` names the flag in an error.
absl::StatusOr<client::Buffer> BufferNamed(absl::string_view what, absl::string_view text);

}  // namespace encke::cli
