// `encke doctor` checks this host's sandbox, runtimes, RDMA and broker, and suggests remedies.
#include <sys/resource.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "cli/commands/common.h"
#include "proto/defects.h"
#include "sandbox/sandbox.h"
#include "transport/rails/rdma/rdma_ports.h"
#include "transport/rails/rdma/registration.h"
#include "worker/devices/discovery.h"
#include "worker/devices/verifier.h"

namespace encke::cli {
namespace {

constexpr char kOpenClRemedy[] =
    "install the vendor's OpenCL driver, or for the CPU `apt install pocl-opencl-icd`";
constexpr char kDriverRemedy[] =
    "install NVIDIA's driver, of release 550 or later, and see that `nvidia-smi` works as this "
    "user";
constexpr char kBuildRemedy[] =
    "mend the runtime's installation. If `encke worker --no-sandbox` can use it, give it its files "
    "with --sandbox-read";
// With less lockable memory, RDMA copies large buffers through slots (bounce buffers).
constexpr uint64_t kAmpleMemlockBytes = 1 * kGiB;

struct Finding {
  std::string check;
  // ok, limited, absent or failed.
  std::string state;
  std::string detail;
  std::string remedy;
};

Finding SandboxFinding(const char* name, const absl::Status& status, const std::string& guarantee) {
  return {name, status.ok() ? "ok" : "failed",
          status.ok() ? guarantee : std::string(status.message())};
}

bool HasNvidiaCard() {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/sys/bus/pci/devices", error)) {
    const auto starts_with = [&](const char* file, const char* start) {
      return ReadFile(entry.path() / file, 4 * kKiB).value_or("").starts_with(start);
    };
    if (starts_with("vendor", "0x10de") && starts_with("class", "0x03")) return true;
  }
  return false;
}

std::string DeviceNames(const std::vector<worker::FoundDevice>& devices) {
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
  if (cannot_build.empty()) return {"cuda", "ok", DeviceNames(cuda.devices)};
  return {"cuda", "limited", DeviceNames(cuda.devices) + " takes only binaries", cannot_build};
}

Finding OpenClFinding(const std::string& library, const worker::Discovery::Known& runtime) {
  if (!runtime.devices.empty()) return {"opencl", "ok", DeviceNames(runtime.devices)};
  const std::string why = runtime.problem.empty() ? "it shows no device" : runtime.problem;
  return {"opencl", "failed", absl::StrCat(library, ": ", why),
          absl::StrCat("install that library and its device's driver, join the groups video and "
                       "render, or remove its file from ",
                       worker::OpenClVendors().string())};
}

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

void AddDefectFindings(std::vector<worker::FoundDevice> devices,
                       const std::filesystem::path& folder, std::vector<Finding>& findings) {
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

// Discovers and verifies the runtimes in the same way as a worker does.
absl::Status AddRuntimeFindings(std::vector<Finding>& findings) {
  ENCKE_ASSIGN(const TemporaryFolder folder, TemporaryFolder::Create());
  ENCKE_ASSIGN(const auto confinement, worker::Confinement::Create({}, {}, folder.path()));
  worker::Discovery discovery(folder.path(), confinement, /*stop=*/-1);
  std::vector<worker::FoundDevice> devices = discovery.Scan();
  const size_t earlier = findings.size();
  for (const auto& [name, runtime] : discovery.known()) {
    if (name != worker::kCudaRuntime) findings.push_back(OpenClFinding(name, runtime));
  }
  if (findings.size() == earlier) {
    findings.push_back({"opencl", "absent",
                        "no .icd file in " + worker::OpenClVendors().string() + " names a runtime",
                        kOpenClRemedy});
  }
  findings.push_back(CudaFinding(discovery.known().at(worker::kCudaRuntime)));
  AddDefectFindings(std::move(devices), folder.path(), findings);
  return absl::OkStatus();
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
  const char* effect = transport::HostHasRdma() ? ", so RDMA copies large buffers through slots"
                                                : ", which matters only to RDMA";
  if (!transport::MemlockLimitBytes()) effect = ", which binds other users but not this one";
  return {"memlock", "limited", amount + effect,
          "set `ulimit -l unlimited`, or LimitMEMLOCK=infinity in a service"};
}

// A host need not have a broker, but a token that is refused is a fault.
Finding BrokerFinding(const CommonFlags& flags) {
  absl::StatusOr<client::Client> pool = Connect(flags);
  const absl::StatusOr<v1::BrokerDescription> broker = pool.ok() ? pool->Describe() : pool.status();
  // Of the tokens that the broker knows, only a worker's is denied this call.
  if (absl::IsPermissionDenied(broker.status()) && flags.as_user.empty()) {
    return {"broker", "ok", "it knows this token as a worker's"};
  }
  if (!broker.ok()) {
    return {"broker", absl::IsUnavailable(broker.status()) ? "absent" : "failed",
            std::string(broker.status().message())};
  }
  if (broker->store().certificate_hash().empty()) {
    return {"broker", "ok", "it has no authority, so whoever reaches it is an admin"};
  }
  return {"broker", "ok",
          absl::StrCat("it knows you as the ", NameOf(broker->caller().role()), " ",
                       broker->caller().name())};
}

Json FindingObject(const Finding& finding) {
  return {{"check", finding.check},
          {"state", finding.state},
          {"detail", finding.detail},
          {"remedy", OrNull(finding.remedy)}};
}

Outcome Diagnose(const CommonFlags& common) {
  const sandbox::Findings isolation = sandbox::Examine();
  std::vector<Finding> findings = {
      SandboxFinding("files", isolation.files,
                     absl::StrCat("kernels reach only their runtime's and their own (Landlock ",
                                  isolation.landlock_version, ")")),
      SandboxFinding("network", isolation.network, "kernels have none (seccomp)"),
      SandboxFinding("processes", isolation.processes,
                     "kernels can signal or trace no other (seccomp)")};
  const Finding broker = BrokerFinding(common);
  if (const absl::Status status = AddRuntimeFindings(findings); !status.ok()) {
    findings.push_back(
        {"opencl", "failed", std::string(status.message()), "set TMPDIR to a folder"});
  }
  findings.insert(findings.end(), {RdmaFinding(), MemlockFinding(), broker});
  std::vector<Row> rows;
  for (const Finding& one : findings) {
    rows.push_back({one.check, one.state, one.detail});
    if (!one.remedy.empty()) rows.push_back({"", "", "Remedy: " + one.remedy});
  }
  Print(common.json ? Dump({{"checks", ListOf(findings, FindingObject)}}) : FormatTable(rows));
  return std::ranges::count(findings, "failed", &Finding::state) == 0 ? ExitStatus::kDone
                                                                      : ExitStatus::kFailed;
}

}  // namespace

void AddDoctorCommand(Syntax& program) {
  program.Command("doctor", "Check this host's runtimes, RDMA and sandbox, and give remedies",
                  Diagnose);
}

}  // namespace encke::cli
