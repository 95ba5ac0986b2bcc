// The kernels and variables of the program's objects, which Clang registers before main starts.
#pragma once

#include <list>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "cuda/runtime/host_memory.h"

namespace encke::cudart {

class Modules {
 public:
  struct Variable {
    const v1::Module::Variable* description;
    // The host's own copy if it is managed. Otherwise null until it is first used.
    char* address = nullptr;
  };
  struct Module {
    v1::Module description;
    std::vector<Variable> variables;
  };
  struct Function {
    Module* module;
    const v1::CompiledKernel* compiled;
    // Set at its first launch.
    std::optional<client::Kernel> prepared;
  };

  Modules(CommandStream& commands, DeviceMemory& device, HostMemory& host)
      : commands_(commands), device_(device), host_(host) {}

  Module& Add(const char* stored);
  // The program knows each by the address of a function or a variable of the host.
  void AddFunction(Module& module, const void* on_host, const std::string& name);
  void AddVariable(Module& module, char* on_host, const std::string& name);

  Function& FindFunction(const void* on_host);
  Variable& FindVariable(const void* on_host);
  char* AddressOf(Variable& variable);
  // Variables start again from their initial values.
  void ForgetAddresses();

 private:
  CommandStream& commands_;
  DeviceMemory& device_;
  HostMemory& host_;
  std::list<Module> modules_;
  absl::flat_hash_map<const void*, Function> functions_;
  absl::flat_hash_map<const void*, Variable*> variables_;
};

}  // namespace encke::cudart
