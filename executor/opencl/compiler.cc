#include "executor/opencl/compiler.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/status.h"
#include "executor/failure.h"
#include "executor/opencl/line_directives.h"

namespace encke::opencl {
namespace {

std::string UserOptions(const v1::Program& program) {
  return absl::StrJoin(program.build_options(), " ");
}

// PoCL appends its optimiser's remarks on earlier kernels to a failed link's log, all on one line.
std::string WithoutOptimiserRemarks(const std::string& log) {
  const auto is_no_remark = [](absl::string_view line) {
    return !absl::StrContains(line, "<unknown>:0:0: ");
  };
  return absl::StrJoin(absl::StrSplit(log, '\n', is_no_remark), "\n");
}

// The same for all the kernels of a program.
std::string DigestOfSource(v1::Program program) {
  program.clear_entry();
  program.clear_hazards();
  return Digest(program.SerializeAsString());
}

}  // namespace

ProgramHandle Compiler::Find(const std::string& key) {
  std::erase_if(built_, [](const auto& entry) { return entry.second.expired(); });
  const auto found = built_.find(key);
  return found == built_.end() ? nullptr : found->second.lock();
}

absl::StatusOr<ProgramHandle> Compiler::Keep(const std::string& key,
                                             absl::StatusOr<ProgramHandle> built) {
  if (built.ok()) built_[key] = *built;
  return built;
}

absl::StatusOr<ProgramHandle> Compiler::Compile(const v1::Program& program,
                                                const std::filesystem::path& scratch) {
  const std::string key = DigestOfSource(program);
  if (ProgramHandle built = Find(key)) return built;
  if (!program.linked().empty()) return Keep(key, CompileAndLink(program, scratch));
  const Stage stage = program.target() == v1::COMPILED_OBJECT ? Stage::kObject : Stage::kExecutable;
  return Keep(key, CompileWithHeaders(program, stage, scratch));
}

absl::StatusOr<ProgramHandle> Compiler::Load(const v1::Program& program,
                                             const std::string& exported) {
  const std::string key = DigestOfSource(program);
  if (ProgramHandle built = Find(key)) return built;
  ENCKE_ASSIGN(ProgramHandle handle, FromBinary(exported));
  return Keep(key, Build(program, std::move(handle), Stage::kExecutable, ""));
}

absl::StatusOr<ProgramHandle> Compiler::LoadPrebuilt(const v1::Program& program,
                                                     absl::string_view binary) {
  const std::string& key = program.binary().content().checksum();
  if (ProgramHandle built = Find(key)) return built;
  ENCKE_ASSIGN(const ProgramHandle handle, FromBinary(binary));
  const cl_int code = clBuildProgram(handle.get(), 1, &device_.id, "", nullptr, nullptr);
  if (code != CL_SUCCESS) return BinaryRefused(code, BuildLog(program, handle.get()));
  return Keep(key, handle);
}

absl::StatusOr<ProgramHandle> Compiler::CompileWithHeaders(
    const v1::Program& program, Stage stage, const std::filesystem::path& scratch) const {
  if (program.files_size() == 1) return CompileMain(program, stage, "");
  ENCKE_TRY(MakePrivateFolder(scratch));
  ENCKE_ASSIGN(const TemporaryFolder folder, TemporaryFolder::Create(scratch));
  for (const v1::ProgramFile& file : program.files()) {
    if (absl::StrContains(file.name(), '/')) return Invalid("a header's name has a folder in it");
    ENCKE_TRY(WriteFile(folder.path() / file.name(), file.text()));
  }
  // Runtimes disagree on how to quote a path in their options, so the headers are found in ".".
  const Fd previous(open(".", O_PATH | O_CLOEXEC));
  if (chdir(folder.path().c_str()) != 0) return SystemError("cannot enter ", scratch.string());
  const absl::Cleanup restore = [&] { std::ignore = fchdir(previous.get()); };
  // Some drivers keep a cache of their own that sees the options but not the headers.
  return CompileMain(program, stage, "-I . -D ENCKE_PROGRAM_" + DigestOfSource(program));
}

absl::StatusOr<ProgramHandle> Compiler::CompileMain(const v1::Program& program, Stage stage,
                                                    const std::string& options) const {
  const char* text = program.files(0).text().c_str();
  const size_t size = program.files(0).text().size();
  cl_int code = CL_SUCCESS;
  cl_program created = clCreateProgramWithSource(device_.context.get(), 1, &text, &size, &code);
  ENCKE_TRY(Check(code, "creating the program"));
  return Build(program, ProgramHandle(created, clReleaseProgram), stage, options);
}

absl::StatusOr<ProgramHandle> Compiler::CompileAndLink(const v1::Program& program,
                                                       const std::filesystem::path& scratch) const {
  std::vector<ProgramHandle> objects;
  ENCKE_ASSIGN(objects.emplace_back(), CompileWithHeaders(program, Stage::kObject, scratch));
  for (const v1::Program& linked : program.linked()) {
    ENCKE_ASSIGN(objects.emplace_back(), CompileWithHeaders(linked, Stage::kObject, scratch));
  }
  std::vector<cl_program> inputs(objects.size());
  std::ranges::transform(objects, inputs.begin(), [](const auto& object) { return object.get(); });
  cl_int code = CL_SUCCESS;
  cl_program created = clLinkProgram(device_.context.get(), 1, &device_.id, "", inputs.size(),
                                     inputs.data(), nullptr, nullptr, &code);
  ProgramHandle handle = created != nullptr ? ProgramHandle(created, clReleaseProgram) : nullptr;
  if (code == CL_SUCCESS) return handle;
  return executor::Failed(v1::Failure::BUILD,
                          absl::StrCat("the program did not link (", ErrorName(code), ")"),
                          handle ? BuildLog(program, handle.get()) : "");
}

absl::StatusOr<ProgramHandle> Compiler::FromBinary(absl::string_view binary) const {
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  cl_int code = CL_SUCCESS;
  cl_program created = clCreateProgramWithBinary(device_.context.get(), 1, &device_.id, &size,
                                                 &bytes, nullptr, &code);
  if (code == CL_INVALID_BINARY) return BinaryRefused(code, "");
  ENCKE_TRY(Check(code, "loading the program"));
  return ProgramHandle(created, clReleaseProgram);
}

absl::StatusOr<ProgramHandle> Compiler::Build(const v1::Program& program, ProgramHandle handle,
                                              Stage stage, const std::string& own_options) const {
  const bool as_cuda = program.ported() && device_.rounds_correctly;
  const std::string options =
      absl::StrCat("-cl-kernel-arg-info ", as_cuda ? "-cl-fp32-correctly-rounded-divide-sqrt " : "",
                   own_options, " ", UserOptions(program));
  const cl_int code =
      stage == Stage::kObject
          ? clCompileProgram(handle.get(), 1, &device_.id, options.c_str(), 0, nullptr, nullptr,
                             nullptr, nullptr)
          : clBuildProgram(handle.get(), 1, &device_.id, options.c_str(), nullptr, nullptr);
  if (code != CL_SUCCESS) return BuildFailure(program, handle.get(), code);
  return handle;
}

std::string Compiler::BuildLog(const v1::Program& program, cl_program handle) const {
  std::string log = QueryText(clGetProgramBuildInfo, handle, device_.id, CL_PROGRAM_BUILD_LOG);
  const std::string& platform = device_.runtime().platform();
  if (platform == "Oclgrind" || platform == "NVIDIA CUDA") log = ApplyLineDirectives(log, program);
  return WithoutOptimiserRemarks(log);
}

absl::Status Compiler::BinaryRefused(cl_int code, const std::string& log) const {
  return executor::Failed(v1::Failure::BUILD,
                          absl::StrCat("the device refused the binary with ", ErrorName(code),
                                       "; build it for ", device_.description.name()),
                          log);
}

absl::Status Compiler::BuildFailure(const v1::Program& program, cl_program handle,
                                    cl_int code) const {
  const std::string log = BuildLog(program, handle);
  if (code == CL_INVALID_BUILD_OPTIONS || code == CL_INVALID_COMPILER_OPTIONS) {
    return executor::Failed(v1::Failure::BUILD,
                            absl::StrCat("the compiler refused the options '", UserOptions(program),
                                         "' with ", ErrorName(code)),
                            log);
  }
  // Some runtimes report an unresolved function with a code that the standard does not list.
  if (code == CL_BUILD_PROGRAM_FAILURE || code == CL_COMPILE_PROGRAM_FAILURE || !log.empty()) {
    return executor::Failed(v1::Failure::BUILD,
                            absl::StrCat("the kernel did not compile (", ErrorName(code), ")"),
                            log);
  }
  return Check(code, "building the program");
}

}  // namespace encke::opencl
