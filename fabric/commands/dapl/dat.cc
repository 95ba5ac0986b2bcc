#include "fabric/commands/dapl/dat.h"

#include <dlfcn.h>

namespace encke::fabric {

const Symbols& DatCodes() {
  static const Symbols& symbols = *new ENCKE_ENUM(
      DAT_SUCCESS, DAT_ABORT, DAT_CONN_QUAL_IN_USE, DAT_INSUFFICIENT_RESOURCES, DAT_INTERNAL_ERROR,
      DAT_INVALID_HANDLE, DAT_INVALID_PARAMETER, DAT_INVALID_STATE, DAT_LENGTH_ERROR,
      DAT_MODEL_NOT_SUPPORTED, DAT_PROVIDER_NOT_FOUND, DAT_PRIVILEGES_VIOLATION,
      DAT_PROTECTION_VIOLATION, DAT_QUEUE_EMPTY, DAT_QUEUE_FULL, DAT_TIMEOUT_EXPIRED,
      DAT_PROVIDER_ALREADY_REGISTERED, DAT_PROVIDER_IN_USE, DAT_INVALID_ADDRESS,
      DAT_INTERRUPTED_CALL, DAT_CONN_QUAL_UNAVAILABLE, DAT_RESERVED_LMR, DAT_PORT_IN_USE,
      DAT_COMM_NOT_SUPPORTED, DAT_NOT_IMPLEMENTED);
  return symbols;
}

const Symbols& DatCompletionFlags() {
  static const Symbols& symbols = *new ENCKE_FLAGS(
      DAT_COMPLETION_DEFAULT_FLAG, DAT_COMPLETION_SUPPRESS_FLAG, DAT_COMPLETION_SOLICITED_WAIT_FLAG,
      DAT_COMPLETION_UNSIGNALLED_FLAG, DAT_COMPLETION_BARRIER_FENCE_FLAG,
      DAT_COMPLETION_EVD_THRESHOLD_FLAG, DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG);
  return symbols;
}

const Symbols& DatCloseFlags() {
  static const Symbols& symbols = *new ENCKE_ENUM(DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG);
  return symbols;
}

const Symbols& DatPrivileges() {
  static const Symbols& symbols = *new ENCKE_FLAGS(
      DAT_MEM_PRIV_NONE_FLAG, DAT_MEM_PRIV_ALL_FLAG, DAT_MEM_PRIV_LOCAL_READ_FLAG,
      DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_MEM_PRIV_LOCAL_WRITE_FLAG, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
  return symbols;
}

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
            call.Invoke(DatCodes(), [&] {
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
