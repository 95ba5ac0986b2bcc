#include "client/internal/outputs.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <set>

#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/disk.h"
#include "base/files.h"
#include "base/status.h"
#include "client/internal/memory.h"
#include "client/npy.h"

namespace encke::client {
namespace {

namespace fs = std::filesystem;

// A pipe or a device is written to directly, since it cannot be replaced.
bool IsPipeOrDevice(const fs::path& path) {
  std::error_code error;
  return fs::is_other(path, error);
}

// Follows symbolic links, so that the target is replaced and the link is kept.
fs::path ReplacedFile(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : real;
}

absl::Status CheckFile(const fs::path& path) {
  std::error_code error;
  if (!path.has_filename() || fs::is_directory(path, error)) {
    return Invalid("cannot write '", path.string(), "': an output needs the name of a file");
  }
  if (IsTableName(path)) {
    return Invalid("cannot write '", path.string(), "' as a table: save a .npy file, and convert ",
                   "it with numpy.savetxt");
  }
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) {
    return SystemError("cannot write ", path.string());
  }
  if (!IsPipeOrDevice(path) && access(ReplacedFile(path).parent_path().c_str(), W_OK | X_OK) != 0) {
    return SystemError("cannot write in the folder of ", path.string());
  }
  return absl::OkStatus();
}

absl::Status WriteToPipeOrDevice(const fs::path& path, const std::string& header,
                                 std::span<const char> elements,
                                 const std::function<bool()>& interrupted) {
  constexpr absl::Duration kReaderTimeout = absl::Minutes(10);
  constexpr absl::Duration kPollInterval = absl::Milliseconds(50);
  absl::Time deadline = After(kReaderTimeout);
  Fd file;
  for (std::span<const char> rest : {std::span<const char>(header), elements}) {
    while (!rest.empty()) {
      if (!file) file = Fd(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
      const ssize_t count = file ? write(file.get(), rest.data(), rest.size()) : -1;
      if (count >= 0) {
        rest = rest.subspan(count);
        deadline = After(kReaderTimeout);
        continue;
      }
      // A named pipe gives ENXIO until it has a reader.
      if (errno != EAGAIN && errno != ENXIO) return SystemError("cannot write ", path.string());
      if (interrupted() || Now() > deadline) {
        return absl::FailedPreconditionError("nothing reads from " + path.string());
      }
      AwaitFd(file.get(), POLLOUT, After(kPollInterval)).IgnoreError();
    }
  }
  return absl::OkStatus();
}

Layout LayoutOf(const v1::Array& array) {
  return {array.dtype(), Shape(array.shape().begin(), array.shape().end()), array.fortran_order()};
}

absl::Status NoSuchOutput(const v1::Job& job, const std::string& name) {
  if (!job.reservation().empty()) {
    return Invalid("job ", job.id(), " went straight to its device, so only the program that ",
                   "submitted it got its outputs; give a job an id to fetch them later");
  }
  std::set<std::string> names;
  for (const auto* outputs : {&job.outputs(), &job.kept()}) {
    for (const v1::Output& output : *outputs) names.insert(output.name());
  }
  return Invalid("job ", job.id(), " has no output named ", name, "; it has ",
                 names.empty() ? "none" : absl::StrJoin(names, ", "),
                 ". Name a buffer as an output, or keep it, when the job is submitted");
}

// Writes outputs to memory at once, and to files, pipes and devices only on Commit.
class OutputWriter {
 public:
  explicit OutputWriter(const OutputOptions& options) : options_(options) {}

  // Moves any inline data out of `array`.
  absl::StatusOr<Array> ToArray(v1::Array& array) const {
    if (array.has_data()) {
      const auto bytes = std::make_shared<const std::string>(std::move(*array.mutable_data()));
      return Array(LayoutOf(array), std::span<const char>(*bytes), bytes);
    }
    ENCKE_ASSIGN(const std::shared_ptr<char> memory, AllocateBytes(array.size_bytes()));
    const std::span<char> bytes(memory.get(), array.size_bytes());
    ENCKE_TRY(ToMemory(array, bytes));
    return Array(LayoutOf(array), std::span<const char>(bytes), memory);
  }

  absl::Status ToMemory(const v1::Array& array, std::span<char> memory) const {
    if (memory.size() != array.size_bytes()) {
      return Invalid("it has ", array.size_bytes(), " bytes, and the memory given for it has ",
                     memory.size());
    }
    if (array.has_buffer()) return options_.fetch(array, memory);
    std::fill(CopyBytesTo(array.data(), memory.data()), memory.data() + memory.size(), '\0');
    return absl::OkStatus();
  }

  absl::Status ToFile(const v1::Array& array, const fs::path& path) {
    std::string header;
    if (IsNpyName(path)) {
      ENCKE_ASSIGN(header, FormatNpyHeader(LayoutOf(array), array.size_bytes()));
    }
    if (IsPipeOrDevice(path)) {
      v1::Array copy = array;
      ENCKE_ASSIGN(Array elements, ToArray(copy));
      streamed_.push_back({path, std::move(header), std::move(elements)});
      return absl::OkStatus();
    }
    ENCKE_ASSIGN(PendingFile file, PendingFile::Create(ReplacedFile(path)));
    const int fd = files_.emplace_back(std::move(file)).fd();
    const auto size_bytes = static_cast<off_t>(header.size() + array.size_bytes());
    struct stat old {};
    if ((stat(path.c_str(), &old) == 0 && fchmod(fd, old.st_mode & ACCESSPERMS) != 0) ||
        ftruncate(fd, size_bytes) != 0) {
      return SystemError("cannot write ", path.string());
    }
    // Preallocating reveals a full disk before the transfer. Not every file system supports it.
    if (array.has_buffer() && fallocate(fd, 0, 0, size_bytes) != 0 &&
        (errno == ENOSPC || errno == EDQUOT)) {
      return DiskIsFull(path);
    }
    ENCKE_TRY(Annotate(WriteAt(fd, 0, header + array.data()), path.string()));
    if (!array.has_buffer()) return absl::OkStatus();
    return options_.fetch(array, transport::FileRange{fd, header.size(), array.size_bytes()});
  }

  absl::Status Commit() {
    for (PendingFile& file : files_) ENCKE_TRY(file.Commit());
    for (const Streamed& output : streamed_) {
      ENCKE_ASSIGN(const std::span<const char> elements, output.elements.As<char>());
      ENCKE_TRY(WriteToPipeOrDevice(output.path, output.header, elements, options_.interrupted));
    }
    return absl::OkStatus();
  }

 private:
  struct Streamed {
    fs::path path;
    std::string header;
    Array elements;
  };

  const OutputOptions& options_;
  std::list<PendingFile> files_;
  std::vector<Streamed> streamed_;
};

absl::Status WriteOutput(v1::Output& output, const OutputOptions& options, OutputWriter& writer,
                         Result& result) {
  v1::Array& array = *output.mutable_array();
  if (array.has_data()) array.set_size_bytes(array.data().size());
  const auto named = std::ranges::find(options.outputs, output.name(), &Output::name);
  const bool wanted = named != options.outputs.end();
  if (wanted) {
    if (const auto* path = std::get_if<fs::path>(&named->destination)) {
      return writer.ToFile(array, *path);
    }
    if (const auto* memory = std::get_if<std::span<char>>(&named->destination)) {
      return writer.ToMemory(array, *memory);
    }
  }
  if (!wanted && !array.has_data() && !options.all_outputs) return absl::OkStatus();
  ENCKE_ASSIGN(Array elements, writer.ToArray(array));
  result.arrays.emplace(output.name(), std::move(elements));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckDestinations(const std::vector<Output>& outputs) {
  std::set<fs::path> files;
  for (const Output& output : outputs) {
    if (std::ranges::count(outputs, output.name, &Output::name) > 1) {
      return Invalid("the output ", output.name, " is named twice");
    }
    const auto* path = std::get_if<fs::path>(&output.destination);
    if (path == nullptr) continue;
    ENCKE_TRY(CheckFile(*path));
    if (!IsPipeOrDevice(*path) && !files.insert(ReplacedFile(*path)).second) {
      return Invalid("two outputs would go to ", path->string(), "; give each its own file");
    }
  }
  return absl::OkStatus();
}

bool HasLargeOutput(const v1::Job& job) {
  return std::ranges::any_of(job.outputs(), [](auto& one) { return one.array().has_buffer(); });
}

bool WritingOutputsBlocks(const v1::Job& job, const std::vector<Output>& outputs) {
  const auto lacks_data = [](const v1::Output& output) { return !output.array().has_data(); };
  const auto is_file = [](const Output& output) {
    return std::holds_alternative<fs::path>(output.destination);
  };
  return job.state() == v1::Job::SUCCEEDED &&
         (std::ranges::any_of(job.outputs(), lacks_data) || std::ranges::any_of(outputs, is_file));
}

absl::StatusOr<Result> WriteOutputs(v1::Job job, const OutputOptions& options) {
  Result result{std::move(job)};
  if (!result.succeeded()) return result;
  auto& returned = *result.job.mutable_outputs();
  for (const Output& wanted : options.outputs) {
    if (std::ranges::count(returned, wanted.name, &v1::Output::name) == 0) {
      return NoSuchOutput(result.job, wanted.name);
    }
  }
  OutputWriter writer(options);
  for (v1::Output& output : returned) {
    ENCKE_TRY(Annotate(WriteOutput(output, options, writer, result), "output ", output.name()));
    if (output.array().has_data()) output.mutable_array()->clear_data();
  }
  ENCKE_TRY(writer.Commit());
  return result;
}

}  // namespace encke::client
