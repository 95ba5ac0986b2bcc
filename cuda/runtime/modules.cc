#include "cuda/runtime/modules.h"

#include <cstring>

#include "cuda/module_format.h"
#include "cuda/runtime/state.h"

namespace encke::cudart {

Modules::Module& Modules::Add(const char* stored) {
  if (std::strncmp(stored, cuda::kModuleHeader.data(), cuda::kModuleHeader.size()) != 0) {
    Stop(
        "the program has an object from nvcc or from a later Encke; build it all again with this "
        "`encke cc`");
  }
  stored += cuda::kModuleHeader.size();
  cuda::ModuleSize size = 0;
  std::memcpy(&size, stored, sizeof size);
  Module& module = modules_.emplace_back();
  if (!module.description.ParseFromArray(stored + sizeof size, static_cast<int>(size))) {
    Stop("the program's kernels are damaged; build it again");
  }
  for (const auto& variable : module.description.variables())
    module.variables.push_back({&variable});
  return module;
}

void Modules::AddFunction(Module& module, const void* on_host, const std::string& name) {
  const auto& kernels = module.description.kernels();
  const auto found = std::ranges::find(kernels, name, &v1::CompiledKernel::name);
  if (found != kernels.end()) functions_.insert_or_assign(on_host, Function{&module, &*found});
}

void Modules::AddVariable(Module& module, char* on_host, const std::string& name) {
  for (Variable& variable : module.variables) {
    if (variable.description->name() != name) continue;
    variables_[on_host] = &variable;
    if (!variable.description->managed()) continue;
    variable.address = on_host;
    std::ranges::copy(variable.description->initial(), on_host);
    host_.Register(on_host, variable.description->size_bytes(), HostMemory::Kind::kManagedVariable);
  }
}

Modules::Function& Modules::FindFunction(const void* on_host) {
  const auto found = functions_.find(on_host);
  Require(found != functions_.end(), cudaErrorInvalidDeviceFunction);
  return found->second;
}

Modules::Variable& Modules::FindVariable(const void* on_host) {
  const auto found = variables_.find(on_host);
  Require(found != variables_.end(), cudaErrorInvalidSymbol);
  return *found->second;
}

char* Modules::AddressOf(Variable& variable) {
  if (variable.address != nullptr) return variable.address;
  char* address = device_.Allocate(variable.description->size_bytes());
  if (const std::string& initial = variable.description->initial(); !initial.empty()) {
    commands_.Queued(commands_.context().Write(device_.View(address, initial.size()),
                                               client::Array::View(initial)));
  }
  return variable.address = address;
}

void Modules::ForgetAddresses() {
  for (Module& module : modules_) {
    for (Variable& variable : module.variables) {
      if (DeviceMemory::IsDeviceAddress(variable.address)) variable.address = nullptr;
    }
  }
}

}  // namespace encke::cudart

using namespace encke::cudart;  // NOLINT(google-build-using-namespace): the API is global.

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  Modules& modules = State::Get().modules;
  return Api([&] { Store(pointer, modules.AddressOf(modules.FindVariable(symbol))); });
}

cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  return Api(
      [&] { Store(bytes, State::Get().modules.FindVariable(symbol).description->size_bytes()); });
}

extern "C" {

// Each object of `encke cc` refers to this, so that it does not link with NVIDIA's runtime.
// NOLINTNEXTLINE(readability-identifier-naming): the linker's error shows this name.
extern const char encke_cc_objects_need_the_runtime_of_encke = 0;

struct FatBinaryWrapper {
  int magic;
  int version;
  const char* stored;
};

// Clang's code calls these, by names that C++ reserves.
Modules::Module* RegisterFatBinary(const FatBinaryWrapper* wrapper) asm("__cudaRegisterFatBinary");
void RegisterFunction(Modules::Module* module, const void* on_host,
                      const char* name) asm("__cudaRegisterFunction");
void RegisterVar(Modules::Module* module, char* on_host, const char* name) asm("__cudaRegisterVar");
void RegisterFatBinaryEnd(Modules::Module* module) asm("__cudaRegisterFatBinaryEnd");
void UnregisterFatBinary(Modules::Module* module) asm("__cudaUnregisterFatBinary");

Modules::Module* RegisterFatBinary(const FatBinaryWrapper* wrapper) {
  Modules::Module* module = nullptr;
  Api([&] { module = &State::Get().modules.Add(wrapper->stored); });
  return module;
}

// Further arguments follow these, and are not needed.
void RegisterFunction(Modules::Module* module, const void* on_host, const char* name) {
  Api([&] { State::Get().modules.AddFunction(*module, on_host, name); });
}

void RegisterVar(Modules::Module* module, char* on_host, const char* name) {
  Api([&] { State::Get().modules.AddVariable(*module, on_host, name); });
}

// A module is complete as it is, and stays for any destructor that may still launch.
void RegisterFatBinaryEnd(Modules::Module* /*module*/) {}
void UnregisterFatBinary(Modules::Module* /*module*/) {}
}
