// `encke drain` stops the placement of jobs on a worker or a device, and `encke resume` undoes it.
#include "cli/commands/common.h"
#include "cli/commands/devices.h"

namespace encke::cli {
namespace {

template <bool kDrain>
Outcome SetDraining(const CommonFlags& common, const std::string& name) {
  ENCKE_TRY(CheckUtf8("the name", name));
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const auto devices, kDrain ? pool.Drain(name) : pool.Resume(name));
  return PrintResult(common.json ? DevicesJson(devices) : DevicesTable(devices));
}

}  // namespace

void AddDrainCommands(Syntax& program) {
  constexpr char kNameHelp[] = "A worker's name or a device's id";
  auto& name = program.NewFlags<std::string>();
  Syntax drain = program.Command("drain", "Place no more jobs on a worker or a device",
                                 SetDraining<true>, name);
  drain.Value("name", "NAME", name, kNameHelp)->required();
  Syntax resume = program.Command("resume", "Undo a drain", SetDraining<false>, name);
  resume.Value("name", "NAME", name, kNameHelp)->required();
}

}  // namespace encke::cli
