// The objects behind handles. A handle is looked up before it is used, so that a stale or a wrong
// one gives the specified error.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "icd/api.h"

namespace encke::icd {

// What the loader reads at a handle's address.
struct Handle {
  const cl_icd_dispatch* dispatch = &DispatchTable();
};

// An object lives while the program has a reference to it, or another object or a command has.
class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  // Called when the program releases its last reference.
  virtual void OnReleased() {}
  // The program's references.
  cl_uint references() const;

 protected:
  // The program gets a handle that is not const, but only the loader reads what it points to.
  void* address() const { return const_cast<Handle*>(&handle_); }

 private:
  friend void* Register(std::shared_ptr<Object> object);
  Handle handle_;
  bool registered_ = false;
};

template <typename ClHandle, cl_int invalid>
class ObjectOf : public Object {
 public:
  using HandleType = ClHandle;
  static constexpr cl_int kInvalid = invalid;

  ClHandle handle() const { return static_cast<ClHandle>(address()); }
};

// Gives the program its first reference.
void* Register(std::shared_ptr<Object> object);
// Null if there is no such object.
std::shared_ptr<Object> Lookup(const void* handle);
void AddReference(const void* handle, std::shared_ptr<Object> object);
// False if the program had none.
bool DropReference(const void* handle);
std::vector<std::shared_ptr<Object>> AllObjects();

template <typename T>
T::HandleType Publish(std::shared_ptr<T> object) {
  return static_cast<T::HandleType>(Register(std::move(object)));
}

template <typename T>
std::shared_ptr<T> Find(typename T::HandleType handle, cl_int code = T::kInvalid) {
  std::shared_ptr<T> object = std::dynamic_pointer_cast<T>(Lookup(handle));
  Require(object != nullptr, code);
  return object;
}

template <typename T>
void Retain(typename T::HandleType handle) {
  AddReference(handle, Find<T>(handle));
}

template <typename T>
void Release(typename T::HandleType handle) {
  const std::shared_ptr<T> object = Find<T>(handle);
  Require(DropReference(handle), T::kInvalid);
  if (object->references() == 0) object->OnReleased();
}

// The program's functions that are called, the latest first, when this is destroyed.
class DestructorCallbacks {
 public:
  DestructorCallbacks() = default;
  DestructorCallbacks(const DestructorCallbacks&) = delete;
  DestructorCallbacks& operator=(const DestructorCallbacks&) = delete;
  ~DestructorCallbacks();

  void Add(std::function<void()> callback);

 private:
  std::mutex mutex_;
  std::vector<std::function<void()>> callbacks_;
};

// Copies a list of names and values with its final 0. Empty for null.
template <typename Property>
std::vector<Property> CopyProperties(const Property* properties) {
  if (properties == nullptr) return {};
  size_t size = 0;
  while (properties[size] != 0) size += 2;
  return {properties, properties + size + 1};
}

}  // namespace encke::icd
