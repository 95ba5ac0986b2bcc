// encke-reader: takes a KernelSource on standard input and leaves a Reading on standard output.
#include <sys/resource.h>
#include <unistd.h>

#include <iostream>

#include "base/process.h"
#include "base/units.h"
#include "kernels/reader/reader.h"
#include "kernels/source.h"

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
  return encke::kernels::ReadSource(source).SerializeToFileDescriptor(STDOUT_FILENO) ? 0 : 1;
}
