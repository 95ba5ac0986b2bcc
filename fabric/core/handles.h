// The table of API objects that a script has created, which it refers to by name.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fabric/core/values.h"

namespace encke::fabric {

// A handle does not own the API's object, because a script may destroy objects in any order, or
// twice. Whatever remains is freed when the case's process ends.
struct Handle {
  template <typename Object = void>
  Object* get() const {
    return static_cast<Object*>(pointer);
  }

  std::string kind;
  std::string name;
  void* pointer = nullptr;
  // The table that the script gets.
  Json fields;
  // Owns what `pointer` points to, if the tester allocated it and not the API.
  std::shared_ptr<void> storage;
  bool live = true;
};

class Handles {
 public:
  // The default name is the kind and a number. A reused name refers to the newest handle.
  Handle& Add(const std::string& kind, std::string name, void* pointer);
  // These return null if no handle matches. Find takes a name, or a handle's table.
  Handle* Find(const Json& reference);
  Handle* LatestLive(absl::FunctionRef<bool(const Handle&)> matches);
  Handle* LatestLive(const char* kind);
  Handle* LiveAt(const void* pointer);
  std::vector<std::string> LiveNames() const;

 private:
  std::deque<Handle> all_;
  std::map<std::string, size_t> by_name_;
  std::map<std::string, int> counts_;
};

}  // namespace encke::fabric
