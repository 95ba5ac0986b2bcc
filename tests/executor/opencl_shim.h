// For the LD_PRELOAD shims that change what an OpenCL runtime does.
#pragma once

#include <CL/cl.h>
#include <dlfcn.h>

#include <cstring>

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

// Where a query wants its answer.
struct Answer {
  template <typename T>
  cl_int operator()(const T& answer) const {
    if (size != nullptr) *size = sizeof answer;
    if (value == nullptr) return CL_SUCCESS;
    if (room < sizeof answer) return CL_INVALID_VALUE;
    std::memcpy(value, &answer, sizeof answer);
    return CL_SUCCESS;
  }

  size_t room;
  void* value;
  size_t* size;
};
