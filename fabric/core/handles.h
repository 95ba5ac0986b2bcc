// The objects that a script has made, by name.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fabric/core/values.h"

namespace encke::fabric {

// It does not own the API's object: a script may destroy things in any order, or twice. What is
// left ends with the case's process.
struct Handle {
  template <typename Object = void>
  Object* get() const {
    return static_cast<Object*>(pointer);
  }

  std::string kind;
  std::string name;
  void* pointer = nullptr;
  // What the script sees of it.
  Json fields;
  // Memory of the tester's own, to which `pointer` leads.
  std::shared_ptr<void> storage;
  bool live = true;
};

class Handles {
 public:
  // Without a name it gets its kind and a number. A name passes to the newest that is given it.
  Handle& Add(const std::string& kind, std::string name, void* pointer);
  // These three are null if there is none. Find takes a name, or a handle's table.
  Handle* Find(const Json& reference);
  Handle* LatestLive(const std::string& kind,
                     const std::function<bool(const Handle&)>& fits = nullptr);
  Handle* LiveAt(const void* pointer);
  std::vector<std::string> LiveNames() const;

 private:
  std::deque<Handle> all_;
  std::map<std::string, size_t> by_name_;
  std::map<std::string, int> counts_;
};

}  // namespace encke::fabric
