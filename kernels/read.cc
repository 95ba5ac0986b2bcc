#include "kernels/read.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/ids.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "kernels/source.h"
#include "sandbox/resources.h"

namespace encke::kernels {
namespace {

constexpr size_t kMaxStderrBytes = 2048;
constexpr char kRunawayAdvice[] = ": look for a macro or template that expands without end";

std::string StderrExcerpt(const Fd& errors) {
  std::string text(kMaxStderrBytes, '\0');
  const ssize_t size = pread(errors.get(), text.data(), text.size(), 0);
  return size > 0 ? ": " + Printable(text.substr(0, size)) : "";
}

absl::StatusOr<v1::Reading> RunReader(const v1::KernelSource& source, const Limits& limits) {
  // Unlike pipes, memory files need no thread to fill or drain them while the reader runs.
  const Fd input(memfd_create("source", MFD_CLOEXEC));
  const Fd output(memfd_create("reading", MFD_CLOEXEC));
  const Fd errors(memfd_create("errors", MFD_CLOEXEC));
  if (!input || !output || !errors) return SystemError("cannot make files for the kernel reader");
  ENCKE_TRY(WriteAt(input.get(), 0, source.SerializeAsString()));

  const absl::StatusOr<Process> reader =
      Process::Start({.program = HelperProgram("encke-reader"),
                      .arguments = {std::to_string(limits.read_memory.value())},
                      .descriptors = {{STDIN_FILENO, input.get()},
                                      {STDOUT_FILENO, output.get()},
                                      {STDERR_FILENO, errors.get()}},
                      .inherited = {{"PATH", "LD_*", "*SAN_OPTIONS"}},
                      .is_helper = true});
  // The original code is dropped, since NOT_FOUND would tell a client that its kernel has expired.
  if (!reader.ok()) return absl::InternalError(reader.status().message());
  const absl::StatusOr<Exit> exit = reader->Wait(After(limits.read_time.duration()));
  if (absl::IsDeadlineExceeded(exit.status())) {
    return absl::AbortedError(absl::StrCat("reading the kernel took longer than ",
                                           limits.read_time.Describe(), kRunawayAdvice));
  }
  ENCKE_TRY(exit.status());
  v1::Reading reading;
  const bool parsed =
      lseek(output.get(), 0, SEEK_SET) == 0 && reading.ParseFromFileDescriptor(output.get());
  // The reader writes the signature before it ports, so a crash after that loses only the port.
  if (exit->code != 0 && !(parsed && reading.has_signature())) {
    if (exit->code == sandbox::kOutOfMemory) {
      return absl::AbortedError(absl::StrCat("reading the kernel took more than ",
                                             limits.read_memory.Describe(), kRunawayAdvice));
    }
    return absl::AbortedError(absl::StrCat("the kernel reader ", exit->Describe(),
                                           " on this source", StderrExcerpt(errors)));
  }
  if (!parsed) {
    return absl::InternalError("the kernel reader's answer is malformed: install Encke again");
  }
  if (!reading.has_port() && !source.has_binary()) {
    reading.mutable_port()->set_refusal(reading.has_signature()
                                            ? absl::StrCat("the porter ", exit->Describe())
                                            : RefusalForErrors(reading.diagnostics()));
  }
  return reading;
}

// With a binary, the source (if any) contributes only the names of the kernel and its symbols.
void SetBinary(const v1::KernelSource& source, v1::Program& program) {
  program.set_api(source.api());
  if (program.entry().empty()) program.set_entry(source.entry());
  program.set_target(source.target());
  program.clear_files();
  program.clear_build_options();
  program.clear_hazards();
  v1::Array& content = *(*program.mutable_binary() = source.binary()).mutable_content();
  if (!content.has_data()) return;
  content.set_size_bytes(content.data().size());
  content.set_checksum(Digest(content.data()));
  content.clear_data();
}

}  // namespace

std::string RefusalForErrors(const std::string& diagnostics) {
  return diagnostics.empty() ? "its declaration depends on a device's macros"
                             : diagnostics.substr(0, diagnostics.find('\n'));
}

absl::StatusOr<v1::Reading> Read(const v1::KernelSource& source, const Limits& limits) {
  ENCKE_TRY(CheckSource(source, limits));
  v1::Reading reading;
  if (!source.files().empty()) {
    ENCKE_ASSIGN(reading, RunReader(source, limits));
  }
  if (source.has_binary()) SetBinary(source, *reading.mutable_program());
  reading.set_revision(kReaderRevision);
  return reading;
}

}  // namespace encke::kernels
