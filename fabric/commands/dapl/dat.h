// What the commands of uDAPL share. libdat2 loads at its first call, so no program needs it.
#pragma once

#include <dat2/udat.h>
// It needs the one above.
#include <dat2/dat_ib_extensions.h>

#include "fabric/commands/common.h"

// Calls a function of libdat2, and gives the type of its return code.
#define ENCKE_DAT(function, ...) CallDat<decltype(function)>(call, #function, __VA_ARGS__)

namespace encke::fabric {

const Symbols& DatCodes();
const Symbols& DatCompletionFlags();
const Symbols& DatCloseFlags();
const Symbols& DatPrivileges();

// Null if it cannot be had, and then the result has the reason.
void* FindDatFunction(Call& call, const char* name);
// Puts the subtype in the result.
int64_t DatCodeOf(Call& call, DAT_RETURN returned);

template <typename Function, typename... Arguments>
int64_t CallDat(Call& call, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(FindDatFunction(call, name));
  if (function == nullptr) return DAT_PROVIDER_NOT_FOUND;
  return DatCodeOf(call, function(arguments...));
}

// A command that passes one handle and nothing else to the function of its own name.
Command OnDatHandle(const char* name, const char* summary, const char* kind, bool destroys);
// Makes a handle of `made` if the code is success.
int64_t CreatedIfDone(Call& call, int64_t code, const char* kind, const DAT_HANDLE& made);
// Reads `timeout`, in seconds like every other.
DAT_TIMEOUT ReadDatTimeout(Call& call);
// By default the latest that takes events of this stream.
Handle& ReadDispatcherFor(Call& call, const char* name, DAT_EVD_FLAGS stream);
std::string HexOfAddress(const sockaddr* address);
std::vector<DAT_LMR_TRIPLET> TripletsOf(const Segments& segments);

inline constexpr SegmentWords kDatSegments = {"lmr", "lmr_context", "local_iov", "num_segments"};

}  // namespace encke::fabric
