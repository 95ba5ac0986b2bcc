#include "cli/host_checks.h"

#include <sys/resource.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/status.h"
#include "base/units.h"
#include "proto/defects.h"
#include "transport/rails/rdma/rdma_ports.h"
#include "worker/devices/discovery.h"
#include "worker/devices/verifier.h"

namespace encke::cli {
namespace {

constexpr char kOpenClRemedy[] =
    "install the vendor's OpenCL driver, or for the CPU `apt install pocl-opencl-icd`";
constexpr char kDriverRemedy[] =
    "install NVIDIA's driver, of release 550 or later, and see that `nvidia-smi` works as this "
    "user";
// With less, large buffers are copied through slots.
constexpr uint64_t kAmpleMemlockBytes = 1 * kGiB;

bool HasNvidiaCard() {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/sys/bus/pci/devices", error)) {
    const auto says = [&](const char* file, const char* start) {
      return ReadFile(entry.path() / file, 4 * kKiB).value_or("").starts_with(start);
    };
    if (says("vendor", "0x10de") && says("class", "0x03")) return true;
  }
  return false;
}

std::string NamesOf(const std::vector<worker::FoundDevice>& devices) {
  return absl::StrJoin(devices, ", ", [](std::string* out, const worker::FoundDevice& found) {
    *out += found.device.name();
  });
}

Finding CudaFinding(const worker::Discovery::Known& cuda) {
  if (!cuda.problem.empty()) return {"cuda", "failed", cuda.problem, kDriverRemedy};
  if (cuda.devices.empty() && HasNvidiaCard()) {
    return {"cuda", "absent", "this host has an NVIDIA GPU, but no driver shows it",
            absl::StrCat(kDriverRemedy, "; CUDA_VISIBLE_DEVICES may also hide it")};
  }
  if (cuda.devices.empty()) {
    return {"cuda", "absent", "no NVIDIA driver shows a GPU",
            absl::StrCat("if this host has one, ", kDriverRemedy)};
  }
  const std::string& cannot_build = cuda.devices[0].device.runtimes(0).cannot_build();
  if (cannot_build.empty()) return {"cuda", "ok", NamesOf(cuda.devices)};
  return {"cuda", "limited", NamesOf(cuda.devices) + " takes only binaries", cannot_build};
}

Finding OpenClFinding(const std::string& library, const worker::Discovery::Known& runtime) {
  if (!runtime.devices.empty()) return {"opencl", "ok", NamesOf(runtime.devices)};
  const std::string why = runtime.problem.empty() ? "it shows no device" : runtime.problem;
  return {"opencl", "failed", absl::StrCat(library, ": ", why),
          absl::StrCat("install that library and its device's driver, join the groups video and "
                       "render, or remove its file from ",
                       worker::OpenClVendors().string())};
}

constexpr char kBuildRemedy[] =
    "mend the runtime's installation. If `encke worker --no-sandbox` can use it, give it its files "
    "with --sandbox-read";

// What a worker would do about the defects of one runtime.
Finding DefectsFinding(const v1::Device& device, const v1::Runtime& runtime) {
  std::vector<std::string> notes;
  for (const std::string& setting : runtime.settings()) notes.push_back("runs with " + setting);
  for (const v1::Defect& defect : runtime.defects()) {
    notes.push_back(absl::StrCat(
        "a kernel with ", schema::DescribeDefect(defect.name()), " (", defect.name(), ") is ",
        defect.workaround().empty() ? "placed elsewhere" : defect.workaround()));
  }
  if (notes.empty()) notes.emplace_back("none is known");
  return {"defects", runtime.defects().empty() ? "ok" : "limited",
          absl::StrCat(device.name(), ": ", absl::StrJoin(notes, "; "))};
}

void AddVerdicts(std::vector<worker::FoundDevice> devices, const std::filesystem::path& folder,
                 std::vector<Finding>& findings) {
  worker::Verifier verifier(folder);
  worker::Task task;
  for (worker::FoundDevice& found : devices) {
    for (int index = 0; index < found.device.runtimes_size(); ++index) {
      if (!worker::Verifier::CanVerify(found.device, index)) continue;
      const absl::Status status = verifier.VerifyRuntime(found, index, task);
      findings.push_back(status.ok()
                             ? DefectsFinding(found.device, found.device.runtimes(index))
                             : Finding{"defects", "failed",
                                       absl::StrCat(found.device.name(), ": ", status.message()),
                                       kBuildRemedy});
    }
  }
}

absl::StatusOr<std::vector<Finding>> AskRuntimes() {
  ENCKE_ASSIGN(const TemporaryFolder folder, TemporaryFolder::Create());
  ENCKE_ASSIGN(const auto confinement, worker::Confinement::Create({}, {}, folder.path()));
  worker::Discovery discovery(folder.path(), confinement, /*stop=*/-1);
  std::vector<worker::FoundDevice> devices = discovery.Scan();
  std::vector<Finding> findings;
  for (const auto& [name, runtime] : discovery.known()) {
    if (name != worker::kCudaRuntime) findings.push_back(OpenClFinding(name, runtime));
  }
  if (findings.empty()) {
    findings.push_back({"opencl", "absent",
                        "no .icd file in " + worker::OpenClVendors().string() + " names a runtime",
                        kOpenClRemedy});
  }
  findings.push_back(CudaFinding(discovery.known().at(worker::kCudaRuntime)));
  AddVerdicts(std::move(devices), folder.path(), findings);
  return findings;
}

Finding RdmaFinding() {
  if (!transport::HostHasRdma()) {
    return {"rdma", "absent", "there is no RDMA device, so buffers cross the network by TCP",
            "if this host has an RDMA NIC, load its driver and ib_uverbs, and see `rdma link`"};
  }
  const std::vector<std::string> unusable = transport::UnusableRdmaPorts();
  if (unusable.empty()) return {"rdma", "ok", "every port is up and has an address"};
  return {"rdma", "limited", absl::StrJoin(unusable, "; "),
          "bring each port up and give it an address; `encke fabric check` then tries the rails"};
}

Finding MemlockFinding() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return {"memlock", "ok", "unlimited"};
  const std::string amount = FormatBytes(limit.rlim_cur);
  if (limit.rlim_cur >= kAmpleMemlockBytes) return {"memlock", "ok", amount};
  return {"memlock", "limited",
          amount + (transport::HostHasRdma() ? ", so RDMA copies large buffers through slots"
                                             : ", which matters only to RDMA"),
          "set `ulimit -l unlimited`, or LimitMEMLOCK=infinity in a service"};
}

}  // namespace

std::vector<Finding> CheckRuntimes() {
  const absl::StatusOr<std::vector<Finding>> findings = AskRuntimes();
  if (findings.ok()) return *findings;
  return {{"opencl", "failed", std::string(findings.status().message()), "set TMPDIR to a folder"}};
}

std::vector<Finding> CheckRdma() { return {RdmaFinding(), MemlockFinding()}; }

}  // namespace encke::cli
