#include "worker/devices/discovery.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "proto/runtimes.h"

namespace encke::worker {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kDiscoveryTimeout = absl::Seconds(60);
// Khronos's loader loads these libraries as well as those of its folder.
constexpr char kIcdFileNames[] = "OCL_ICD_FILENAMES";
constexpr char kSandboxHint[] =
    ". If it works with --no-sandbox, give it its files with --sandbox-read or --sandbox-write";

std::vector<std::string> LibrariesOfVendors() {
  const fs::path vendors = OpenClVendors();
  std::error_code error;
  std::set<fs::path> files;
  if (vendors.extension() == ".icd") {
    files.insert(vendors);
  } else if (vendors.filename().string().find(".so") != std::string::npos) {
    return {vendors};
  }
  for (fs::directory_iterator entry(vendors, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".icd") files.insert(entry->path());
  }
  std::vector<std::string> libraries;
  for (const fs::path& file : files) {
    const std::string text = ReadFile(file, 4 * kKiB).value_or("");
    libraries.emplace_back(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
  }
  return libraries;
}

// The libraries that the ICD loader would load, each once.
std::vector<std::string> OpenClLibraries() {
  std::vector<std::string> named = LibrariesOfVendors();
  const std::vector<std::string> more = absl::StrSplit(GetEnv(kIcdFileNames), ':');
  named.insert(named.end(), more.begin(), more.end());
  std::vector<std::string> libraries;
  for (const std::string& library : named) {
    // Encke's own driver would offer the pool to itself.
    if (!library.empty() && !library.ends_with("libencke-opencl.so") &&
        std::ranges::count(libraries, library) == 0) {
      libraries.push_back(library);
    }
  }
  return libraries;
}

absl::StatusOr<internal::Discovery> RunDiscovery(const ExecutorLauncher& launcher,
                                                 const std::vector<FoundDevice>& known,
                                                 const fs::path& folder, int stop) {
  std::vector<std::string> words = {"discover"};
  for (const FoundDevice& found : known)
    words.push_back("--known=" + found.launchers[0].device_key);
  ENCKE_ASSIGN(auto pair, Channel::Pair());
  auto& [channel, far_end] = pair;
  // Runtimes print banners and warnings, which do not belong on the worker's standard output.
  const Fd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  ENCKE_ASSIGN(const Process process,
               launcher.Start(words, folder, {{1, nowhere.get()}, {3, far_end.get()}}));
  far_end = Fd();
  std::array<pollfd, 2> fds = {{{channel.fd(), POLLIN, 0}, {stop, POLLIN, 0}}};
  poll(fds.data(), fds.size(), static_cast<int>(absl::ToInt64Milliseconds(kDiscoveryTimeout)));
  if (fds[1].revents != 0) return absl::CancelledError("");
  if (fds[0].revents == 0) return absl::DeadlineExceededError("it did not answer in a minute");
  internal::Discovery discovery;
  if (channel.Receive(discovery, After(kDiscoveryTimeout)).ok()) return discovery;
  ENCKE_ASSIGN(const Exit exit, process.Wait(After(absl::Seconds(2))));
  return absl::InternalError("it " + exit.Describe());
}

}  // namespace

fs::path OpenClVendors() {
  const char* folder = std::getenv("OPENCL_VENDOR_PATH");
  const fs::path standard = folder != nullptr ? folder : "/etc/OpenCL/vendors";
  const fs::path path = GetEnv("OCL_ICD_VENDORS");
  if (path.empty()) return fs::path(standard);
  return path.extension() == ".icd" && !path.has_parent_path() ? standard / path : path;
}

bool SameGpu(const v1::Device& a, const v1::Device& b) {
  if (a.kind() != v1::Device::GPU || b.kind() != v1::Device::GPU) return false;
  // The partitions of one card share its address, so the address counts only without UUIDs.
  if (!a.uuid().empty() && !b.uuid().empty()) return a.uuid() == b.uuid();
  return !a.pci_address().empty() && a.pci_address() == b.pci_address();
}

std::vector<FoundDevice> MergeSameGpus(std::vector<FoundDevice> listed) {
  std::vector<FoundDevice> merged;
  for (FoundDevice& found : listed) {
    const auto same = std::ranges::find_if(merged, [&](const FoundDevice& known) {
      // One runtime does not list a device twice.
      const auto same_runtime = [&](const ExecutorLauncher& launcher) {
        return launcher.program == found.launchers[0].program &&
               launcher.environment == found.launchers[0].environment;
      };
      return SameGpu(known.device, found.device) &&
             std::ranges::none_of(known.launchers, same_runtime);
    });
    if (same == merged.end()) {
      merged.push_back(std::move(found));
      continue;
    }
    *same->device.add_runtimes() = found.device.runtimes(0);
    same->launchers.push_back(found.launchers[0]);
  }
  return merged;
}

std::vector<Discovery::Source> Discovery::Sources() const {
  std::vector<Source> sources = {
      {kCudaRuntime, {.program = "encke-executor-cuda", .confinement = &confinement_}}};
  for (const std::string& library : OpenClLibraries()) {
    // A folder with one .icd file is the only way to select a runtime that all loaders support.
    const fs::path vendors = folder_ / Digest(library);
    absl::Status status = MakePrivateFolder(vendors);
    if (status.ok() && ReadFile(vendors / "only.icd", 4 * kKiB).value_or("") != library + "\n") {
      status = WriteFile(vendors / "only.icd", library + "\n");
    }
    if (!status.ok()) Log("cannot load ", library, ": ", status.message());
    sources.push_back(
        {library,
         {.program = "encke-executor-opencl",
          .environment = {{"OCL_ICD_VENDORS", vendors.string() + "/"}, {kIcdFileNames, ""}},
          .runtime = {vendors, library},
          .confinement = &confinement_}});
  }
  return sources;
}

// NVIDIA's driver loads its kernel modules and makes its device files at first use, through a
// setuid program, which the sandbox forbids. A discovery runs nothing of a user's.
void Discovery::StartCudaDriver(ExecutorLauncher launcher) const {
  const Confinement unconfined = confinement_.WithoutSandbox();
  launcher.confinement = &unconfined;
  RunDiscovery(launcher, {}, folder_ / "discovery", stop_).IgnoreError();
}

Discovery::Known Discovery::Ask(const Source& source, Known before) const {
  const auto ask = [&] {
    return RunDiscovery(source.launcher, before.devices, folder_ / "discovery", stop_);
  };
  absl::StatusOr<internal::Discovery> answer = ask();
  if (source.name == kCudaRuntime && confinement_.enabled() && answer.ok() &&
      answer->devices().empty() && (known_.empty() || answer->problem() != before.problem)) {
    StartCudaDriver(source.launcher);
    answer = ask();
  }
  Known known{.problem = answer.ok() ? answer->problem() : std::string(answer.status().message())};
  if (!known.problem.empty() && known.problem != before.problem) {
    Log("no devices from ", source.name, ": ", known.problem,
        confinement_.enabled() ? kSandboxHint : "");
  }
  if (!answer.ok()) return {std::move(before.devices), known.problem};
  const auto earlier = [&](const std::string& key) {
    return std::ranges::find(before.devices, key, [](const FoundDevice& found) {
      return found.launchers[0].device_key;
    });
  };
  for (const std::string& key : answer->unchanged()) {
    if (earlier(key) != before.devices.end()) known.devices.push_back(*earlier(key));
  }
  for (int index = 0; index < std::min(answer->devices_size(), answer->keys_size()); ++index) {
    const v1::Device& device = answer->devices(index);
    const std::string& key = answer->keys(index);
    if (device.runtimes_size() != 1) continue;
    FoundDevice& found = known.devices.emplace_back(FoundDevice{
        absl::StrCat(source.name, " ", device.name(), " ", key), device, {source.launcher}});
    found.launchers[0].device_key = key;
    v1::Runtime& runtime = *found.device.mutable_runtimes(0);
    runtime.set_revision(schema::kWorkerRevision);
    if (earlier(key) != before.devices.end() && runtime.has_opencl()) {
      *runtime.mutable_opencl()->mutable_image_formats() =
          earlier(key)->device.runtimes(0).opencl().image_formats();
    }
  }
  return known;
}

std::vector<FoundDevice> Discovery::Scan() {
  std::map<std::string, Known> known;
  std::vector<FoundDevice> listed;
  for (const Source& source : Sources()) {
    const auto before = known_.find(source.name);
    const Known& now = known[source.name] =
        Ask(source, before == known_.end() ? Known() : std::move(before->second));
    listed.insert(listed.end(), now.devices.begin(), now.devices.end());
  }
  known_ = std::move(known);
  return MergeSameGpus(std::move(listed));
}

}  // namespace encke::worker
