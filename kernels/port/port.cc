#include "kernels/port/port.h"

#include "base/text.h"
#include "clang/AST/Decl.h"
#include "kernels/port/common/diagnostics.h"
#include "kernels/port/to_cuda/to_cuda.h"
#include "kernels/port/to_opencl/to_opencl.h"
#include "kernels/read.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/hazards/hazards.h"
#include "kernels/reader/parse.h"

namespace encke::kernels {

v1::Port PortOf(const v1::Program& program, const v1::Signature& signature) {
  const bool cuda = program.api() == v1::API_CUDA;
  v1::Program probed = program;
  if (cuda) *probed.mutable_files(0)->mutable_text() += EntryProbe(program.entry());
  v1::Port port;
  Parse(probed, [&](clang::ASTContext& context, const ParseDiagnostics& notes) {
    if (!notes.errors.empty()) {
      port.set_refusal(RefusalForErrors(notes.log));
      return;
    }
    const absl::StatusOr<Entry> entry = FindEntry(context, program.entry());
    if (!entry.ok() || entry->function->getDefinition() == nullptr) {
      port.set_refusal(entry.ok() ? "the kernel has no definition"
                                  : Printable(entry.status().message()));
      return;
    }
    const Original original{context, *entry->function->getDefinition(), program, signature};
    try {
      port = cuda ? to_opencl::PortToOpenCl(original) : to_cuda::PortToCuda(original);
    } catch (const Refusal& refusal) {
      port.set_refusal(refusal.reason);
    }
  });
  if (port.has_program()) {
    port.mutable_program()->set_ported(true);
    hazards::AddHazards(*port.mutable_program(), signature.uses_groups());
  }
  port.set_refusal(Printable(port.refusal()));
  return port;
}

}  // namespace encke::kernels
