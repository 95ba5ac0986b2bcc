// `encke port` translates a kernel between OpenCL C and CUDA, without a broker.
#include "cli/commands/common.h"
#include "cli/input/request_flags.h"
#include "client/files/sources.h"
#include "kernels/read.h"

namespace encke::cli {
namespace {

std::string PortJson(const v1::Reading& reading) {
  const v1::Port& port = reading.port();
  if (!port.has_program()) {
    return Dump({{"error", port.refusal()}, {"diagnostics", OrNull(reading.diagnostics())}});
  }
  const v1::Program& program = port.program();
  const auto extra_object = [](const v1::Extra& extra) {
    return Json{{"kind", NameOf(extra.kind())},
                {"name", OrNull(extra.name())},
                {"bytes", extra.size_bytes()}};
  };
  return Dump({{"api", NameOf(program.api())},
               {"kernel", program.entry()},
               {"source", program.files(0).text()},
               {"barrier_free_source", OrNull(program.barrier_free())},
               {"build_options", ListOf(program.build_options())},
               {"extra_parameters", ListOf(program.extras(), extra_object)},
               {"reserved_shared_bytes", program.reserved_shared_bytes()},
               {"any_block_size", program.guarded()},
               {"static_local_bytes", port.static_local_bytes()},
               {"needs", ListOf(port.needs())},
               {"error", nullptr}});
}

Outcome PortKernel(const CommonFlags& common, const KernelFlags& flags) {
  ENCKE_ASSIGN(const client::KernelOptions options, KernelOptionsFrom(flags));
  ENCKE_ASSIGN(client::Sources sources, client::Sources::Read(options));
  ENCKE_ASSIGN(const v1::Reading reading, sources.ReadWith([](const v1::KernelSource& source) {
    return kernels::Read(source);
  }));
  if (!reading.refusal().empty()) return Invalid(reading.refusal());
  const v1::Port& port = reading.port();
  if (common.json) {
    Print(PortJson(reading));
  } else if (port.has_program()) {
    Print(port.program().files(0).text());
  }
  if (port.has_program()) return ExitStatus::kDone;
  PrintStderr(absl::StrCat(reading.diagnostics(), "encke: ", flags.source,
                           " has no port: ", port.refusal(), "\n"));
  return ExitStatus::kFailed;
}

}  // namespace

void AddPortCommand(Syntax& program) {
  auto& flags = program.NewFlags<KernelFlags>();
  Syntax port = program.Command("port", "Print a kernel in the other language", PortKernel, flags);
  port.Value("source", "FILE", flags.source, "OpenCL C (.cl) or CUDA (.cu)")->required();
  DefineKernelFlags(port, flags);
}

}  // namespace encke::cli
