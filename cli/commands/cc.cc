// `encke cc` builds a CUDA program in place of nvcc.
#include "cli/commands/common.h"
#include "cuda/compiler/build.h"

namespace encke::cli {
namespace {

struct CcFlags {
  Words words;
};

constexpr char kCcFooter[] = R"(It takes these of nvcc's flags, and their long forms:
  -c -dc -dlink -E -shared -o -x -std -O -g -w -v --version
  -I -isystem -D -U -include -M -MM -MD -MMD -MP -MF -MT -L -l
  -ccbin -Xcompiler -Xlinker -use_fast_math -fmad -ftz
Flags that choose a GPU or tune NVIDIA's tools, such as -arch and -Xptxas, have no effect.
--print-toolkit prints a folder that a makefile can take for NVIDIA's toolkit.
The program finds the pool as any client does, and reads the variables of `encke exec`.)";

Outcome CompileCuda(const CommonFlags& /*common*/, const CcFlags& given) {
  ENCKE_ASSIGN(const cc::NvccFlags flags, cc::NvccFlags::Parse(given.words));
  if (flags.goal == cc::NvccFlags::Goal::kToolkit) {
    Print(cc::ToolkitFolder().string() + "\n");
  } else if (flags.goal == cc::NvccFlags::Goal::kVersion) {
    // Makefiles look for the release in this form.
    Print("encke cc " ENCKE_VERSION "\nCuda compilation tools, release 13.0, V13.0.0\n");
  } else {
    ENCKE_TRY(cc::Build(flags));
  }
  return ExitStatus::kDone;
}

}  // namespace

void AddCcCommand(Syntax& program) {
  auto& flags = program.NewFlags<CcFlags>();
  Syntax cc =
      program.Command("cc", "Build an unmodified CUDA program for the pool", CompileCuda, flags);
  cc.Values("words", "WORD", flags.words, "The flags and the files, as for nvcc");
  cc.Footer(kCcFooter);
}

}  // namespace encke::cli
