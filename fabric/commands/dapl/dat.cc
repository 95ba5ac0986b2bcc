#include "fabric/commands/dapl/dat.h"

#include <dlfcn.h>

namespace encke::fabric {

void* FindDatFunction(Call& call, const char* name) {
  // The library is never closed, since its providers' threads run until the process ends. It needs
  // RTLD_GLOBAL, because providers look up the registry's functions among the global symbols.
  static void* library = nullptr;
  if (library == nullptr) library = dlopen("libdat2.so.2", RTLD_NOW | RTLD_GLOBAL);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr) {
    call.Set("reason", std::string(dlerror()) + "; uDAPL needs libdat2, from the package libdapl2");
  }
  return function;
}

int64_t DatCodeOf(Call& call, DAT_RETURN returned) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  if (DAT_GET_SUBTYPE(returned) != 0) {
    auto* spell = reinterpret_cast<decltype(dat_strerror)*>(FindDatFunction(call, "dat_strerror"));
    const bool known = spell != nullptr && spell(returned, &type, &subtype) == DAT_SUCCESS;
    call.Set("subtype", known ? Json(subtype) : Json(DAT_GET_SUBTYPE(returned)));
  }
  // A failure that has no type must not be mistaken for success.
  return DAT_GET_TYPE(returned) != 0 ? DAT_GET_TYPE(returned) : returned;
}

Command HandleCommand(const char* name, const char* summary, const char* kind, bool destroys) {
  return {name, summary, [=](Call& call) {
            Handle& handle = call.Object(kind);
            call.Invoke(kDatCodes, [&] {
              const int64_t code = CallDat<DAT_RETURN(DAT_HANDLE)>(call, name, handle.get());
              handle.live &= code != 0 || !destroys;
              return code;
            });
          }};
}

int64_t CreatedIfOk(Call& call, int64_t code, const char* kind, const DAT_HANDLE& made) {
  if (code == 0) call.Created(kind, made);
  return code;
}

DAT_TIMEOUT ReadDatTimeout(Call& call) {
  return std::min<int64_t>(absl::ToInt64Microseconds(call.Timeout()), DAT_TIMEOUT_INFINITE - 1);
}

std::vector<DAT_LMR_TRIPLET> TripletsOf(const Segments& segments) {
  std::vector<DAT_LMR_TRIPLET> triplets;
  triplets.reserve(segments.all.size());
  for (const Segment& one : segments.all) triplets.push_back({one.address, one.length, one.key});
  return triplets;
}

}  // namespace encke::fabric
