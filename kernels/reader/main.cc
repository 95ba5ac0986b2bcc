// encke-reader: takes a KernelSource on standard input and leaves a Reading on standard output.
#include <sys/resource.h>
#include <unistd.h>

#include <iostream>

#include "base/process.h"
#include "base/units.h"
#include "kernels/port/port.h"
#include "kernels/reader/reader.h"
#include "kernels/source.h"

namespace {

constexpr unsigned kPortSeconds = 20;

// Messages that follow one another merge, so the port comes second: whatever befalls the porter,
// the kernel still runs as it was written.
bool Answer(const encke::v1::KernelSource& source) {
  auto [reading, portable] = encke::kernels::ReadSource(source);
  if (!reading.SerializeToFileDescriptor(STDOUT_FILENO)) return false;
  if (!reading.has_signature() || source.has_binary()) return true;
  alarm(kPortSeconds);
  encke::v1::Reading rest;
  *rest.mutable_port() = encke::kernels::PortOf(portable, reading.signature());
  alarm(0);
  return rest.SerializeToFileDescriptor(STDOUT_FILENO);
}

}  // namespace

int main() {
  encke::DieWithParent();
  // Clang recurses once for each operator of a long, generated expression.
  const rlimit stack = {512 * encke::kMiB, 512 * encke::kMiB};
  setrlimit(RLIMIT_STACK, &stack);
#ifndef ENCKE_SANITIZED
  // A few macros can expand to fill any memory.
  const rlimit data = {2 * encke::kGiB, 2 * encke::kGiB};
  setrlimit(RLIMIT_DATA, &data);
#endif

  encke::v1::KernelSource source;
  const absl::Status status = source.ParseFromFileDescriptor(STDIN_FILENO)
                                  ? encke::kernels::CheckSource(source)
                                  : absl::InvalidArgumentError("the input is not a KernelSource");
  if (!status.ok()) {
    std::cerr << status.message() << "\n";
    return 2;
  }
  return Answer(source) ? 0 : 1;
}
