// encke-reader [MEMORY_BYTES]: takes a KernelSource on standard input and leaves a Reading on
// standard output.
//
// encke-reader module CLANG ARGUMENT...: leaves a Module instead. This is the user's own
// compilation of their own files, and so is not confined.
#include <llvm/Support/ErrorHandling.h>
#include <sys/resource.h>
#include <unistd.h>

#include <iostream>

#include "absl/strings/numbers.h"
#include "base/process.h"
#include "base/units.h"
#include "kernels/port/compiled_kernel.h"
#include "kernels/port/module.h"
#include "kernels/port/port.h"
#include "kernels/reader/hazards/hazards.h"
#include "kernels/reader/reader.h"
#include "kernels/source.h"
#include "proto/defects.h"
#include "sandbox/resources.h"
#include "sandbox/sandbox.h"

namespace {

constexpr unsigned kPortSeconds = 20;

// Concatenated protobuf messages merge, so the port is written as a second message. If porting
// crashes or times out, the first message still lets the kernel run as it was written.
bool WriteReading(const encke::v1::KernelSource& source) {
  if (source.has_compiled()) {
    return encke::kernels::ReadCompiledKernel(source).SerializeToFileDescriptor(STDOUT_FILENO);
  }
  auto [reading, portable] = encke::kernels::ReadSource(source);
  if (reading.has_program() && source.target() == encke::v1::KERNEL) {
    encke::kernels::hazards::AddHazards(*reading.mutable_program(),
                                        encke::schema::MayUseGroups(reading),
                                        source.device().always_optimize());
  }
  if (!reading.SerializeToFileDescriptor(STDOUT_FILENO)) return false;
  if (!reading.has_signature() || source.has_binary()) return true;
  alarm(kPortSeconds);
  encke::v1::Reading rest;
  if (source.linked().empty()) {
    *rest.mutable_port() = encke::kernels::PortOf(portable, reading.signature());
  } else {
    rest.mutable_port()->set_refusal("it is linked from several sources");
  }
  alarm(0);
  return rest.SerializeToFileDescriptor(STDOUT_FILENO);
}

bool WriteModule(std::span<const char* const> command) {
  encke::v1::KernelSource source;
  if (!source.ParseFromFileDescriptor(STDIN_FILENO)) return false;
  const std::optional<encke::v1::Module> module = encke::kernels::CompileModule(source, command);
  return module && module->SerializeToFileDescriptor(STDOUT_FILENO);
}

absl::Status Confine(uint64_t memory_bytes) {
  encke::DieWithParent();
  // A few macros can expand to fill any memory.
  encke::sandbox::LimitMemory(memory_bytes);
  encke::sandbox::VolunteerForOomKiller();
  std::set_new_handler([] { std::_Exit(encke::sandbox::kOutOfMemory); });
  llvm::install_bad_alloc_error_handler(
      [](void*, const char*, bool) { std::_Exit(encke::sandbox::kOutOfMemory); });
  // The reader's headers are built in, so it needs access to no file.
  return encke::sandbox::Confine({});
}

}  // namespace

// Exits without running exit handlers, in which a sanitizer would need what the sandbox forbids.
int main(int argc, char** argv) {
  // Clang recurses once for each operator of a long, generated expression.
  const rlimit stack = {512 * encke::kMiB, 512 * encke::kMiB};
  setrlimit(RLIMIT_STACK, &stack);
  if (argc > 2 && absl::string_view(argv[1]) == "module") {
    std::_Exit(WriteModule({argv + 2, argv + argc}) ? 0 : 1);
  }
  uint64_t memory_bytes = 0;
  if (argc != 2 || !absl::SimpleAtoi(argv[1], &memory_bytes)) {
    memory_bytes = encke::Limits().read_memory.value();
  }
  absl::Status status = Confine(memory_bytes);
  encke::v1::KernelSource source;
  if (status.ok()) {
    status = source.ParseFromFileDescriptor(STDIN_FILENO)
                 ? encke::kernels::CheckSource(source)
                 : absl::InvalidArgumentError("the input is not a KernelSource");
  }
  if (!status.ok()) {
    std::cerr << status.message() << "\n";
    std::_Exit(2);
  }
  std::_Exit(WriteReading(source) ? 0 : 1);
}
