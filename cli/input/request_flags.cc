#include "cli/input/request_flags.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/ids.h"

namespace encke::cli {
namespace {

using client::Array;
using client::Order;
using client::Request;

absl::Status SetArgument(const NamedValue& argument, std::optional<Order> order, bool tuned,
                         Request& request) {
  const std::string& name = argument.name;
  const std::string flag = "--arg " + name;
  absl::string_view value = argument.value;
  if (absl::ConsumePrefix(&value, "@")) {
    ENCKE_ASSIGN(Array array, OpenArray(flag, value, order));
    request.Arg(name, std::move(array));
    return absl::OkStatus();
  }
  ENCKE_TRY(CheckUtf8(flag, value));
  if (absl::ConsumePrefix(&value, "zeros:")) {
    ENCKE_ASSIGN(const client::Shape shape, SizesFlag(flag, value));
    request.Zeros(name, shape);
  } else if (absl::ConsumePrefix(&value, "local:")) {
    const absl::StatusOr<uint64_t> bytes = BytesFlag(flag, value);
    if (!bytes.ok() && !tuned) return bytes.status();
    bytes.ok() ? request.LocalMemory(name, *bytes)
               : request.LocalMemoryBy(name, std::string(value));
  } else if (absl::ConsumePrefix(&value, "like:")) {
    request.Like(name, std::string(value));
  } else if (absl::ConsumePrefix(&value, "same:")) {
    request.Same(name, std::string(value));
  } else if (absl::StartsWith(value, "buffer:") || absl::StartsWith(value, "job:")) {
    ENCKE_ASSIGN(client::Buffer buffer, BufferNamed(flag, value));
    request.Arg(name, std::move(buffer));
  } else if (value == "null") {
    request.Null(name);
  } else {
    request.Text(name, argument.value);
  }
  return absl::OkStatus();
}

absl::Status SetData(const RequestFlags& flags, Request& request) {
  ENCKE_ASSIGN(const std::optional<Order> order, OrderFlag(flags.order));
  ENCKE_ASSIGN(const auto arguments, NamedFlags("--arg", "NAME=VALUE", flags.arguments));
  for (const NamedValue& argument : arguments)
    ENCKE_TRY(SetArgument(argument, order, !flags.tune.empty(), request));

  ENCKE_ASSIGN(const auto symbols, NamedFlags("--symbol", "NAME=@FILE", flags.symbols));
  for (const auto& [name, value] : symbols) {
    if (value.front() != '@') return Invalid("--symbol takes a file; write ", name, "=@FILE");
    ENCKE_ASSIGN(Array array, OpenArray("--symbol " + name, value.substr(1), order));
    request.Symbol(name, std::move(array));
  }

  ENCKE_ASSIGN(const auto outputs, OutputsFrom(flags.outputs));
  for (const client::Output& output : outputs) request.Out(output);
  for (const std::string& name : flags.keep) request.Keep(name).Lasting();
  if (flags.rdma_only) request.RdmaOnly();
  // `encke wait` may ask for anything that a detached job wrote.
  if (!flags.detach) request.OnlyNamedOutputs();
  return absl::OkStatus();
}

absl::Status SetLaunch(const RequestFlags& flags, Request& request) {
  // In a job that is tuned, what is not a plain size is an expression.
  const auto set = [&](absl::string_view flag, const OptionalText& text, auto parse, auto setter,
                       std::optional<Request::Size> tunable) -> absl::Status {
    if (!text) return absl::OkStatus();
    const auto size = parse(flag, *text);
    if (size.ok()) {
      (request.*setter)(*size);
    } else if (tunable && !flags.tune.empty()) {
      request.SizeBy(*tunable, *text);
    } else {
      return size.status();
    }
    return absl::OkStatus();
  };
  using Size = Request::Size;
  ENCKE_TRY(set("--global", flags.global, SizesFlag, &Request::Global, Size::kGlobal));
  ENCKE_TRY(set("--grid", flags.grid, SizesFlag, &Request::Grid, Size::kGrid));
  ENCKE_TRY(set("--block", flags.block, SizesFlag, &Request::Block, Size::kBlock));
  ENCKE_TRY(set("--offset", flags.offset, SizesFlag, &Request::Offset, std::nullopt));
  if (flags.local == "auto") {
    request.LocalAuto();
  } else {
    ENCKE_TRY(set("--local", flags.local, SizesFlag, &Request::Local, Size::kLocal));
  }
  ENCKE_TRY(set("--shared", flags.shared, BytesFlag, &Request::SharedBytes, Size::kSharedBytes));
  if (flags.repeat) {
    ENCKE_ASSIGN(const uint64_t rounds, PositiveFlag("--repeat", *flags.repeat));
    request.Repeat(rounds);
  }
  for (const std::string& pair : flags.swaps) {
    const std::vector<std::string> names = absl::StrSplit(pair, ',');
    if (names.size() != 2) return Invalid("--swap '", pair, "' must name two buffers, as in,out");
    request.Swap(names[0], names[1]);
  }
  return absl::OkStatus();
}

absl::Status SetPlacement(const RequestFlags& flags, Request& request) {
  for (const std::string& selector : flags.require) {
    ENCKE_TRY(CheckUtf8("--require", selector));
    request.Require(selector);
  }
  for (const std::string& selector : flags.prefer) {
    ENCKE_TRY(CheckUtf8("--prefer", selector));
    request.Prefer(selector);
  }
  if (flags.priority) {
    int32_t priority = 0;
    if (!absl::SimpleAtoi(*flags.priority, &priority)) {
      return Invalid("--priority: '", *flags.priority, "' is not a 32-bit whole number");
    }
    request.Priority(priority);
  }
  if (flags.timeout) {
    ENCKE_ASSIGN(const absl::Duration limit, DurationFlag("--timeout", *flags.timeout));
    if (limit == absl::ZeroDuration()) return Invalid("--timeout must be more than 0");
    request.Timeout(limit);
  }
  if (flags.device_timeout) {
    ENCKE_ASSIGN(const auto limit, DurationFlag("--device-timeout", *flags.device_timeout));
    request.DeviceTimeout(limit);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Order>> OrderFlag(const std::string& text) {
  if (text.empty()) return std::nullopt;
  if (absl::EqualsIgnoreCase(text, "C")) return Order::kC;
  if (absl::EqualsIgnoreCase(text, "F")) return Order::kFortran;
  return Invalid("--order is C or F, not '", text, "'");
}

absl::StatusOr<Array> OpenArray(const std::string& flag, absl::string_view path,
                                std::optional<Order> order) {
  absl::StatusOr<Array> array = Array::Open(std::string(path), order);
  if (array.ok()) return array;
  return Invalid(flag, ": ", array.status().message());
}

absl::StatusOr<client::Buffer> BufferNamed(absl::string_view what, absl::string_view text) {
  absl::string_view id = text;
  if (absl::StartsWith(text, "job:") && !absl::StrContains(text.substr(4), ':')) {
    return Invalid(what, ": '", text, "' lacks the buffer's name; write job:ID:NAME");
  }
  if (!absl::ConsumePrefix(&id, "buffer:")) absl::ConsumePrefix(&id, "job:");
  ENCKE_TRY(Annotate(CheckName("a buffer's id", id), what));
  return client::Buffer(std::string(id));
}

void DefineKernelFlags(Syntax& command, KernelFlags& flags) {
  command.Section("Kernel");
  command.Value("--kernel", "NAME", flags.kernel, "Needed if the source has several");
  command.Value("--api", "opencl|cuda", flags.api, "Needed if the file's name does not tell");
  command.Values("-D", "NAME[=VALUE]", flags.defines, "Define a macro");
  command.Values("-I", "DIR", flags.include_dirs, "Look for headers here");
  command.Values("--include", "FILE", flags.includes, "Include this before the source");
  command.Values("--build-option", "OPTION", flags.build_options, "Pass this to the compiler");
}

void DefineTuningFlags(Syntax& command, KernelFlags& flags) {
  command.Section("Tuning");
  command.Values("--tune", "NAME=VALUE,...", flags.tune,
                 "A macro to choose for each kind of device; sizes may use it");
  command.Values("--tune-if", "CONDITION", flags.tune_if,
                 "Try only these, as in 'TILE*UNROLL<=64'");
  command.Value("--tune-tolerance", "FRACTION", flags.tune_tolerance,
                "How far floats may be from the first values' (1e-4 for float)");
}

void DefineLaunchFlags(Syntax& command, RequestFlags& flags) {
  command.Section("Launch");
  command.Value("--global", "X[,Y[,Z]]", flags.global, "Work-items in all");
  command.Value("--local", "X[,Y[,Z]]|auto", flags.local, "Work-items in a group");
  command.Value("--grid", "X[,Y[,Z]]", flags.grid, "Blocks in all");
  command.Value("--block", "X[,Y[,Z]]", flags.block, "Threads in a block");
  command.Value("--offset", "X[,Y[,Z]]", flags.offset, "OpenCL's global offset");
  command.Value("--shared", "BYTES", flags.shared, "CUDA's dynamic shared memory");
  command.Value("--repeat", "N", flags.repeat, "Launch it this many times, as one job");
  command.Values("--swap", "NAME,NAME", flags.swaps,
                 "These buffers change places after each launch");
}

void DefineInputFlags(Syntax& command, RequestFlags& flags) {
  command.Section("Data");
  command.Values("--arg", "NAME=VALUE", flags.arguments, "An argument, by name or position");
  command.Values("--symbol", "NAME=@FILE", flags.symbols, "A CUDA __constant__ variable");
  command.Value("--order", "C|F", flags.order, "How the kernel sees a Fortran-order array");
}

absl::StatusOr<client::KernelOptions> KernelOptionsFrom(const KernelFlags& flags) {
  client::KernelOptions options{
      .path = flags.source,
      .name = flags.kernel,
      .defines = flags.defines,
      .include_dirs = {flags.include_dirs.begin(), flags.include_dirs.end()},
      .forced_includes = {flags.includes.begin(), flags.includes.end()},
      .build_options = flags.build_options,
      .binary = flags.binary,
      .board = flags.board};
  ENCKE_TRY(CheckUtf8("--kernel", flags.kernel));
  for (const std::string& define : flags.defines) ENCKE_TRY(CheckUtf8("-D", define));
  for (const std::string& option : flags.build_options) {
    ENCKE_TRY(CheckUtf8("--build-option", option));
  }
  ENCKE_ASSIGN(const auto tuned, NamedFlags("--tune", "NAME=VALUE,VALUE", flags.tune));
  for (const auto& [name, values] : tuned) {
    auto& list = options.tune.emplace_back(name, Words()).second;
    for (const absl::string_view value : absl::StrSplit(values, ','))
      list.emplace_back(absl::StripAsciiWhitespace(value));
  }
  options.tune_if = flags.tune_if;
  if (flags.tune_tolerance &&
      !absl::SimpleAtod(*flags.tune_tolerance, &options.tune_tolerance.emplace())) {
    return Invalid("--tune-tolerance is a fraction such as 1e-3, not '", *flags.tune_tolerance,
                   "'");
  }
  if (absl::EqualsIgnoreCase(flags.api, "opencl")) {
    options.api = v1::API_OPENCL;
  } else if (absl::EqualsIgnoreCase(flags.api, "cuda")) {
    options.api = v1::API_CUDA;
  } else if (!flags.api.empty()) {
    return Invalid("--api is opencl or cuda, not '", flags.api, "'");
  }
  return options;
}

absl::StatusOr<Request> RequestFrom(const RequestFlags& flags, client::Kernel kernel) {
  Request request(std::move(kernel));
  ENCKE_TRY(SetLaunch(flags, request));
  ENCKE_TRY(SetPlacement(flags, request));
  ENCKE_TRY(SetData(flags, request));
  if (flags.id) {
    ENCKE_TRY(CheckName("--id", *flags.id));
    request.Id(*flags.id);
  }
  if (flags.detach) request.Detach();
  if (flags.batch) {
    ENCKE_TRY(CheckName("--batch", *flags.batch));
    request.Batch(*flags.batch);
  }
  if (!flags.tags.empty() && !flags.batch) return Invalid("--tag goes with --batch");
  ENCKE_ASSIGN(const auto tags, NamedFlags("--tag", "KEY=VALUE", flags.tags));
  for (const auto& [name, text] : tags) {
    ENCKE_TRY(CheckUtf8("--tag", text));
    v1::Value value;
    value.set_text(text);
    request.Tag(name, std::move(value));
  }
  if (flags.no_port) request.NoPort();
  return request;
}

absl::StatusOr<std::vector<client::Output>> OutputsFrom(const Words& outs) {
  ENCKE_ASSIGN(const auto named, NamedFlags("--out", "NAME=FILE", outs));
  std::vector<client::Output> outputs;
  outputs.reserve(named.size());
  for (const auto& [name, path] : named) {
    // A file called @y.npy is hardly ever what was meant.
    if (path.front() == '@') return Invalid("--out takes no @; write ", name, "=", path.substr(1));
    outputs.push_back(client::Output::ToFile(name, path));
  }
  return outputs;
}

}  // namespace encke::cli
