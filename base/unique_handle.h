#pragma once

#include <memory>

namespace encke {

template <auto destroy>
struct HandleDeleter {
  void operator()(auto* object) const { destroy(object); }
};

// Owns an object of a C library, and frees it with that library's function `destroy`.
template <typename Object, auto destroy>
using UniqueHandle = std::unique_ptr<Object, HandleDeleter<destroy>>;

}  // namespace encke
