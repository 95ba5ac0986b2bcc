#include "icd/object.h"

#include "absl/container/flat_hash_map.h"

namespace encke::icd {
namespace {

struct Registry {
  struct Item {
    std::weak_ptr<Object> object;
    // Set while the program has references.
    std::shared_ptr<Object> held;
    cl_uint references = 0;
  };

  std::mutex mutex;
  absl::flat_hash_map<const void*, Item> items;
};

// Never destroyed, since a program may release objects in its own static destructors.
Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

}  // namespace

Object::~Object() {
  if (!registered_) return;
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  registry.items.erase(address());
}

cl_uint Object::references() const {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  return registry.items.at(address()).references;
}

void* Register(std::shared_ptr<Object> object) {
  void* const handle = object->address();
  object->registered_ = true;
  AddReference(handle, std::move(object));
  return handle;
}

std::shared_ptr<Object> Lookup(const void* handle) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.items.find(handle);
  return found == registry.items.end() ? nullptr : found->second.object.lock();
}

void AddReference(const void* handle, std::shared_ptr<Object> object) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  Registry::Item& item = registry.items[handle];
  item.object = object;
  item.held = std::move(object);
  ++item.references;
}

// The caller holds the object, so it is not destroyed under the lock.
bool DropReference(const void* handle) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  Registry::Item& item = registry.items.at(handle);
  if (item.references == 0) return false;
  if (--item.references == 0) item.held = nullptr;
  return true;
}

std::vector<std::shared_ptr<Object>> AllObjects() {
  std::vector<std::shared_ptr<Object>> objects;
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  objects.reserve(registry.items.size());
  for (const auto& [handle, item] : registry.items) objects.push_back(item.object.lock());
  return objects;
}

DestructorCallbacks::~DestructorCallbacks() {
  for (; !callbacks_.empty(); callbacks_.pop_back()) callbacks_.back()();
}

void DestructorCallbacks::Add(std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  callbacks_.push_back(std::move(callback));
}

}  // namespace encke::icd
