// Describes one kernel of a parsed program.
#pragma once

#include <optional>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/parse.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

// The names in the code that a device's compiler may see although Clang skipped it. `names` are
// those of the whole source.
Words HiddenWords(const ParseNotes& notes, const Scan& names);

// Unset if errors leave the kernel's parameters in doubt.
std::optional<v1::Signature> SignatureOf(const Entry& entry, const ParseNotes& notes,
                                         const Scan& names);

// The probe is where every error is, so the name is at fault and not the source.
bool OnlyProbeFailed(clang::ASTContext& context, const ParseNotes& notes);

}  // namespace encke::kernels
