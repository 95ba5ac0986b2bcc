#include "icd/program.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "icd/build_options.h"
#include "icd/pool.h"
#include "icd/program_binary.h"

namespace encke::icd {
namespace {

using Origin = Program::Origin;
using Headers = std::map<std::string, std::string>;
using BuildNotify = void(CL_CALLBACK*)(cl_program, void*);

// The parameters that building, compiling and linking have in common.
struct BuildCall {
  BuildCall(cl_uint count, const cl_device_id* devices, const char* given, BuildNotify callback,
            void* callback_data)
      : options(given != nullptr ? given : ""), notify(callback), data(callback_data) {
    Require(notify != nullptr || data == nullptr, CL_INVALID_VALUE);
    RequireDevices(count, devices);
  }

  std::string options;
  BuildNotify notify;
  void* data;
};

cl_program CreateProgramWithSource(cl_context handle, cl_uint count, const char** strings,
                                   const size_t* lengths) {
  ContextPtr context = Find<Context>(handle);
  if (count == 0 || strings == nullptr) throw Error(CL_INVALID_VALUE);
  std::string source;
  for (cl_uint i = 0; i < count; ++i) {
    if (strings[i] == nullptr) throw Error(CL_INVALID_VALUE);
    // Programs often count a string's final zero, or give the size of the array that holds it.
    const size_t most = lengths != nullptr && lengths[i] > 0 ? lengths[i] : SIZE_MAX / 2;
    source.append(strings[i], strnlen(strings[i], most));
  }
  return Publish(std::make_shared<Program>(std::move(context), Origin::kSource, std::move(source)));
}

cl_program CreateProgramWithBinary(cl_context handle, cl_uint count, const cl_device_id* devices,
                                   const size_t* lengths, const unsigned char** binaries,
                                   cl_int* statuses) {
  ContextPtr context = Find<Context>(handle);
  if (count == 0 || lengths == nullptr || binaries == nullptr) throw Error(CL_INVALID_VALUE);
  RequireDevices(count, devices);
  const auto report = [&](cl_int status) {
    if (statuses != nullptr) std::fill_n(statuses, count, status);
    Require(status == CL_SUCCESS, status);
  };
  if (lengths[0] == 0 || binaries[0] == nullptr) report(CL_INVALID_VALUE);
  std::string binary(reinterpret_cast<const char*>(binaries[0]), lengths[0]);
  const std::optional<uint32_t> type = TypeOfBinary(binary);
  report(type ? CL_SUCCESS : CL_INVALID_BINARY);
  const auto program =
      std::make_shared<Program>(std::move(context), Origin::kBinary, std::move(binary));
  program->SetState({.type = type.value_or(0)});
  return Publish(program);
}

cl_program CreateProgramWithBuiltInKernels(cl_context context, cl_uint count,
                                           const cl_device_id* devices, const char* /*names*/) {
  Find<Context>(context);
  RequireDevices(count, devices);
  throw Error(CL_INVALID_VALUE);
}

absl::StatusOr<Unit> LoadSource(const Program& program, client::KernelOptions options,
                                v1::Target target, Headers headers = {}) {
  Pool& pool = Pool::Get();
  options.text = program.content;
  options.api = v1::API_OPENCL;
  options.target = target;
  options.device = pool.device().features();
  options.headers = std::move(headers);
  return pool.client().Load(options);
}

absl::StatusOr<std::vector<Unit>> UnitsOf(const Program& program) {
  if (program.origin == Origin::kBinary) return LoadBinary(program.content);
  return program.state().units;
}

absl::Status MakeExecutable(Program::State& state) {
  ENCKE_ASSIGN(state.executable, Executable::Link(state.units));
  state.type = CL_PROGRAM_BINARY_TYPE_EXECUTABLE;
  state.log = state.executable->interface().log();
  return absl::OkStatus();
}

// Gives the program the state that `make` fills in, or its error as the log. Returns whether it
// succeeded. The call has ended by the time of its callback.
bool RunBuild(Program& program, const BuildCall& call,
              absl::FunctionRef<absl::Status(Program::State&)> make) {
  const cl_program_binary_type given = program.state().type;
  program.BeginBuild(call.options);
  Program::State state{.status = CL_BUILD_SUCCESS, .options = call.options};
  const absl::Status status = make(state);
  if (!status.ok()) {
    // A compiler's errors are for the log alone, since some programs try sources that may fail.
    if (!absl::IsAborted(status) && !absl::IsInvalidArgument(status)) Complain(status);
    state = {CL_BUILD_ERROR, program.origin == Origin::kBinary ? given : 0, call.options,
             std::string(status.message())};
  }
  program.SetState(std::move(state));
  if (call.notify != nullptr) call.notify(program.handle(), call.data);
  return status.ok();
}

void BuildProgram(cl_program handle, cl_uint count, const cl_device_id* devices,
                  const char* options, BuildNotify notify, void* data) {
  const ProgramPtr program = Find<Program>(handle);
  const BuildCall call(count, devices, options, notify, data);
  Require(program->origin != Origin::kLink, CL_INVALID_OPERATION);
  const auto parsed = ParseCompilerOptions(call.options);
  const auto build = [&](Program::State& state) {
    ENCKE_TRY(parsed.status());
    if (program->origin == Origin::kBinary) {
      ENCKE_ASSIGN(state.units, LoadBinary(program->content));
    } else {
      ENCKE_ASSIGN(Unit unit, LoadSource(*program, *parsed, v1::WHOLE_PROGRAM));
      state.units = {std::move(unit)};
      // OpenCL wants the option. Runtimes do without it if there are no options at all.
      state.tells_of_arguments =
          options == nullptr || call.options.find("-cl-kernel-arg-info") != std::string::npos;
    }
    return MakeExecutable(state);
  };
  Require(RunBuild(*program, call, build),
          parsed.ok() ? CL_BUILD_PROGRAM_FAILURE : CL_INVALID_BUILD_OPTIONS);
}

void CompileProgram(cl_program handle, cl_uint count, const cl_device_id* devices,
                    const char* options, cl_uint header_count, const cl_program* header_programs,
                    const char** header_names, BuildNotify notify, void* data) {
  const ProgramPtr program = Find<Program>(handle);
  const BuildCall call(count, devices, options, notify, data);
  if ((header_count == 0) != (header_programs == nullptr) ||
      (header_count == 0) != (header_names == nullptr)) {
    throw Error(CL_INVALID_VALUE);
  }
  Require(program->origin == Origin::kSource, CL_INVALID_OPERATION);
  Headers headers;
  for (cl_uint i = 0; i < header_count; ++i) {
    if (header_names[i] == nullptr) throw Error(CL_INVALID_VALUE);
    headers.emplace(header_names[i], Find<Program>(header_programs[i])->content);
  }
  const auto parsed = ParseCompilerOptions(call.options);
  const auto compile = [&](Program::State& state) {
    ENCKE_TRY(parsed.status());
    ENCKE_ASSIGN(const Unit unit, LoadSource(*program, *parsed, v1::COMPILED_OBJECT, headers));
    ENCKE_ASSIGN(state.log, CheckCompiles(unit));
    state.units = {unit};
    state.type = CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT;
    return absl::OkStatus();
  };
  Require(RunBuild(*program, call, compile),
          parsed.ok() ? CL_COMPILE_PROGRAM_FAILURE : CL_INVALID_COMPILER_OPTIONS);
}

cl_program LinkProgram(cl_context handle, cl_uint count, const cl_device_id* devices,
                       const char* options, cl_uint input_count, const cl_program* input_handles,
                       BuildNotify notify, void* data) {
  ContextPtr context = Find<Context>(handle);
  const BuildCall call(count, devices, options, notify, data);
  Require(input_count > 0 && input_handles != nullptr, CL_INVALID_VALUE);
  const absl::StatusOr<bool> is_library = ParseLinkerOptions(call.options);
  Require(is_library.ok(), CL_INVALID_LINKER_OPTIONS);
  std::vector<ProgramPtr> inputs;
  for (cl_program input : std::span(input_handles, input_count)) {
    const cl_program_binary_type type = inputs.emplace_back(Find<Program>(input))->state().type;
    Require(
        type == CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT || type == CL_PROGRAM_BINARY_TYPE_LIBRARY,
        CL_INVALID_OPERATION);
  }
  const auto link = [&](Program::State& state) {
    for (const ProgramPtr& input : inputs) {
      ENCKE_ASSIGN(const std::vector<Unit> units, UnitsOf(*input));
      state.units.insert(state.units.end(), units.begin(), units.end());
    }
    state.type = CL_PROGRAM_BINARY_TYPE_LIBRARY;
    return *is_library ? absl::OkStatus() : MakeExecutable(state);
  };
  const auto program = std::make_shared<Program>(std::move(context), Origin::kLink, "");
  cl_program linked = Publish(program);
  // The program needs the handle to get the log.
  if (!RunBuild(*program, call, link)) throw Error(CL_LINK_PROGRAM_FAILURE, linked);
  return linked;
}

std::string BinaryOf(const Program& program) {
  const Program::State state = program.state();
  if (program.origin == Origin::kBinary &&
      (state.units.empty() || state.units[0].source().has_binary())) {
    return program.content;
  }
  return state.units.empty() ? "" : EncodeBinary(state.type, state.units);
}

void GiveBinary(const Program& program, size_t capacity, void* value, size_t* size) {
  Require(value == nullptr || capacity >= sizeof(char*), CL_INVALID_VALUE);
  if (size != nullptr) *size = sizeof(char*);
  char* const place = value != nullptr ? *static_cast<char**>(value) : nullptr;
  if (place != nullptr) std::ranges::copy(BinaryOf(program), place);
}

void GetProgramInfo(cl_program handle, cl_program_info name, size_t capacity, void* value,
                    size_t* size) {
  const ProgramPtr program = Find<Program>(handle);
  const Answer answer(capacity, value, size);
  const auto add_name = [](std::string* list, const v1::KernelInterface& kernel) {
    *list += kernel.name();
  };
  switch (name) {
    case CL_PROGRAM_REFERENCE_COUNT:
      return answer.Give<cl_uint>(program->references());
    case CL_PROGRAM_CONTEXT:
      return answer.Give<cl_context>(program->context->handle());
    case CL_PROGRAM_NUM_DEVICES:
      return answer.Give<cl_uint>(1);
    case CL_PROGRAM_DEVICES:
      return answer.Give<cl_device_id>(TheDevice());
    case CL_PROGRAM_SOURCE:
      return answer.GiveText(program->origin == Origin::kSource ? program->content : "");
    case CL_PROGRAM_BINARY_SIZES:
      return answer.Give<size_t>(BinaryOf(*program).size());
    case CL_PROGRAM_BINARIES:
      return GiveBinary(*program, capacity, value, size);
    case CL_PROGRAM_NUM_KERNELS:
      return answer.Give<size_t>(program->executable()->interface().kernels_size());
    case CL_PROGRAM_KERNEL_NAMES:
      return answer.GiveText(
          absl::StrJoin(program->executable()->interface().kernels(), ";", add_name));
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

void GetProgramBuildInfo(cl_program handle, cl_device_id device, cl_program_build_info name,
                         size_t capacity, void* value, size_t* size) {
  const Program::State state = Find<Program>(handle)->state();
  Require(device == TheDevice(), CL_INVALID_DEVICE);
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_PROGRAM_BUILD_STATUS:
      return answer.Give<cl_build_status>(state.status);
    case CL_PROGRAM_BUILD_OPTIONS:
      return answer.GiveText(state.options);
    case CL_PROGRAM_BUILD_LOG:
      return answer.GiveText(state.log);
    case CL_PROGRAM_BINARY_TYPE:
      return answer.Give<cl_program_binary_type>(state.type);
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

}  // namespace

Program::State Program::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

void Program::BeginBuild(const std::string& options) {
  const std::lock_guard lock(mutex_);
  Require(kernel_count == 0 && state_.status != CL_BUILD_IN_PROGRESS, CL_INVALID_OPERATION);
  state_ = {.status = CL_BUILD_IN_PROGRESS, .options = options};
}

void Program::SetState(State state) {
  const std::lock_guard lock(mutex_);
  state_ = std::move(state);
}

std::shared_ptr<Executable> Program::executable() const {
  const std::lock_guard lock(mutex_);
  Require(state_.executable != nullptr, CL_INVALID_PROGRAM_EXECUTABLE);
  return state_.executable;
}

void AddProgramCalls(cl_icd_dispatch& table) {
  table.clCreateProgramWithSource = kEntry<CreateProgramWithSource>;
  table.clCreateProgramWithBinary = kEntry<CreateProgramWithBinary>;
  table.clCreateProgramWithBuiltInKernels = kEntry<CreateProgramWithBuiltInKernels>;
  table.clRetainProgram = kEntry<Retain<Program>>;
  table.clReleaseProgram = kEntry<Release<Program>>;
  table.clBuildProgram = kEntry<BuildProgram>;
  table.clCompileProgram = kEntry<CompileProgram>;
  table.clLinkProgram = kEntry<LinkProgram>;
  table.clGetProgramInfo = kEntry<GetProgramInfo>;
  table.clGetProgramBuildInfo = kEntry<GetProgramBuildInfo>;
}

}  // namespace encke::icd
