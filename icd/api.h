// What every call of the driver is made of: error codes, answers to queries, and the wrappers that
// turn a function which throws into one of OpenCL's.
#pragma once

#include <CL/cl_icd.h>

#include <cstring>
#include <exception>
#include <new>
#include <span>
#include <string>
#include <type_traits>

namespace encke::icd {

// A call has dozens of checks, each with a code that the specification fixes. So inside the driver
// a code is thrown, and Entry returns it.
struct Error : std::exception {
  explicit Error(cl_int error_code, void* made = nullptr) : code(error_code), created(made) {}

  cl_int code;
  // The handle that the call returns in spite of the error.
  void* created;
};

inline void Require(bool condition, cl_int code) {
  if (!condition) throw Error(code);
}

// Fails in a child of fork whose parent had connected: the threads that serve it are not there.
void RequireOwnProcess();

// Where a query puts its answer.
class Answer {
 public:
  Answer(size_t capacity, void* value, size_t* size)
      : capacity_(capacity), value_(value), size_(size) {}

  // The type must be named, since the specification gives each query its own.
  template <typename T>
  void Give(const std::type_identity_t<T>& value) const {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): many answers are handles.
    GiveBytes(static_cast<const void*>(&value), sizeof(T));
  }
  template <typename T>
  void GiveList(std::span<const T> values) const {
    GiveBytes(static_cast<const void*>(values.data()), values.size_bytes());
  }
  void GiveText(const std::string& text) const { GiveBytes(text.c_str(), text.size() + 1); }

  void GiveBytes(const void* bytes, size_t size_bytes) const {
    Require(value_ == nullptr || capacity_ >= size_bytes, CL_INVALID_VALUE);
    if (value_ != nullptr && size_bytes > 0) std::memcpy(value_, bytes, size_bytes);
    if (size_ != nullptr) *size_ = size_bytes;
  }

 private:
  size_t capacity_;
  void* value_;
  size_t* size_;
};

template <typename Body>
Error Catch(Body body) noexcept {
  try {
    RequireOwnProcess();
    body();
    return Error(CL_SUCCESS);
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error(CL_OUT_OF_HOST_MEMORY);
  } catch (const std::exception&) {
    return Error(CL_OUT_OF_RESOURCES);
  }
}

template <auto function>
struct Entry;

// A function without a result becomes one that returns an error code.
template <typename... Parameters, void (*function)(Parameters...)>
struct Entry<function> {
  static cl_int CL_API_CALL Call(Parameters... arguments) {
    return Catch([&] { function(arguments...); }).code;
  }
};

// One that returns a pointer gets a last parameter for the code.
template <typename Result, typename... Parameters, Result* (*function)(Parameters...)>
struct Entry<function> {
  static Result* CL_API_CALL Call(Parameters... arguments, cl_int* code) {
    Result* result = nullptr;
    const Error error = Catch([&] { result = function(arguments...); });
    if (code != nullptr) *code = error.code;
    return error.code == CL_SUCCESS ? result : static_cast<Result*>(error.created);
  }
};

template <auto function>
inline constexpr auto kEntry = &Entry<function>::Call;

// Each puts the calls of one file into the table.
void AddDeviceCalls(cl_icd_dispatch& table);
void AddContextCalls(cl_icd_dispatch& table);
void AddQueueCalls(cl_icd_dispatch& table);
void AddEventCalls(cl_icd_dispatch& table);
void AddMemoryCalls(cl_icd_dispatch& table);
void AddImageCalls(cl_icd_dispatch& table);
void AddSamplerCalls(cl_icd_dispatch& table);
void AddTransferCalls(cl_icd_dispatch& table);
void AddMapCalls(cl_icd_dispatch& table);
void AddProgramCalls(cl_icd_dispatch& table);
void AddKernelCalls(cl_icd_dispatch& table);
void AddLaunchCalls(cl_icd_dispatch& table);

const cl_icd_dispatch& DispatchTable();

}  // namespace encke::icd
