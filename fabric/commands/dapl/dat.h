// What the uDAPL commands share. libdat2 is loaded on first use, so the tester runs without it.
#pragma once

#include <dat2/udat.h>
// This header must come after udat.h.
#include <dat2/dat_ib_extensions.h>

#include "fabric/commands/common.h"

// Calls a function of libdat2, and returns its DAT_RETURN without the subtype.
#define ENCKE_DAT(function, ...) CallDat<decltype(function)>(call, #function, __VA_ARGS__)

namespace encke::fabric {

inline const Symbols kDatCodes =
    ENCKE_ENUM(DAT_SUCCESS, DAT_ABORT, DAT_CONN_QUAL_IN_USE, DAT_INSUFFICIENT_RESOURCES,
               DAT_INTERNAL_ERROR, DAT_INVALID_HANDLE, DAT_INVALID_PARAMETER, DAT_INVALID_STATE,
               DAT_LENGTH_ERROR, DAT_MODEL_NOT_SUPPORTED, DAT_PROVIDER_NOT_FOUND,
               DAT_PRIVILEGES_VIOLATION, DAT_PROTECTION_VIOLATION, DAT_QUEUE_EMPTY, DAT_QUEUE_FULL,
               DAT_TIMEOUT_EXPIRED, DAT_PROVIDER_ALREADY_REGISTERED, DAT_PROVIDER_IN_USE,
               DAT_INVALID_ADDRESS, DAT_INTERRUPTED_CALL, DAT_CONN_QUAL_UNAVAILABLE,
               DAT_RESERVED_LMR, DAT_PORT_IN_USE, DAT_COMM_NOT_SUPPORTED, DAT_NOT_IMPLEMENTED);
inline const Symbols kDatCompletionFlags = ENCKE_FLAGS(
    DAT_COMPLETION_DEFAULT_FLAG, DAT_COMPLETION_SUPPRESS_FLAG, DAT_COMPLETION_SOLICITED_WAIT_FLAG,
    DAT_COMPLETION_UNSIGNALLED_FLAG, DAT_COMPLETION_BARRIER_FENCE_FLAG,
    DAT_COMPLETION_EVD_THRESHOLD_FLAG, DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG);
inline const Symbols kDatCloseFlags = ENCKE_ENUM(DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG);
inline const Symbols kDatPrivileges = ENCKE_FLAGS(
    DAT_MEM_PRIV_NONE_FLAG, DAT_MEM_PRIV_ALL_FLAG, DAT_MEM_PRIV_LOCAL_READ_FLAG,
    DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_MEM_PRIV_LOCAL_WRITE_FLAG, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);

// Returns null if libdat2 or the function is missing, and then sets `reason` in the result.
void* FindDatFunction(Call& call, const char* name);
// Returns the type of a return code, and sets its subtype in the result.
int64_t DatCodeOf(Call& call, DAT_RETURN returned);

template <typename Function, typename... Arguments>
int64_t CallDat(Call& call, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(FindDatFunction(call, name));
  if (function == nullptr) return DAT_PROVIDER_NOT_FOUND;
  return DatCodeOf(call, function(arguments...));
}

// Makes a command for the uDAPL function `name`, which takes one handle and nothing else.
Command HandleCommand(const char* name, const char* summary, const char* kind, bool destroys);
// Makes the command dat_KIND_query. `set_result` copies the provider's answer into the result.
template <typename Mask, typename Param>
std::function<void(Call&)> QueryCommand(const std::string& kind, Mask all_fields,
                                        void (*set_result)(Call&, const Param&)) {
  return [=](Call& call) {
    const Handle& object = call.Object(kind.c_str());
    const auto mask = call.Number<Mask>((kind + "_param_mask").c_str(), all_fields, "all");
    call.Invoke(kDatCodes, [&] {
      Param param{};
      const int64_t code = CallDat<DAT_RETURN(DAT_HANDLE, Mask, Param*)>(
          call, ("dat_" + kind + "_query").c_str(), object.get(), mask, &param);
      if (code == 0) set_result(call, param);
      return code;
    });
  };
}
// Creates a handle for `made` if `code` is success. Returns `code`.
int64_t CreatedIfOk(Call& call, int64_t code, const char* kind, const DAT_HANDLE& made);
// Reads `timeout`, which scripts give in seconds, and converts it to microseconds.
DAT_TIMEOUT ReadDatTimeout(Call& call);
// Reads an event dispatcher. The default is the newest one that takes events of `stream`.
Handle& ReadDispatcherFor(Call& call, const char* name, DAT_EVD_FLAGS stream);
std::vector<DAT_LMR_TRIPLET> TripletsOf(const Segments& segments);

inline constexpr SegmentNames kDatSegments = {"lmr", "lmr_context", "local_iov", "num_segments"};

}  // namespace encke::fabric
