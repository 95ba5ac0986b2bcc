#include "kernels/reader/cost/built_ins.h"

#include <algorithm>
#include <string>

#include "clang/AST/ASTContext.h"
#include "clang/AST/ExprCXX.h"
#include "kernels/reader/cost/weights.h"
#include "kernels/reader/reach.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::cost {
namespace {

// A function has the weight of the first family that matches its stem, or else 1 for each lane.
struct FunctionFamily {
  double weight;
  bool for_each_lane;
  const char* patterns;
};
constexpr FunctionFamily kFamilies[] = {
    {0, false, "get_* make_* this_* thread_* tiled_* size* num_* expect* assume*"},
    {kAtomicWeight, false, "atom*"},
    {kBarrierWeight, false, "barrier* sync* work_group_* wait_group* mem_fence* threadfence*"},
    {kExchangeWeight, false,
     "shfl* ballot* reduce* match_* all_sync* any_sync* sub_group_* intel_sub_*"},
    {1, true, "fmax*"},
    {kMultiplyAddWeight, true, "fma* hfma* mad* dot* cross* mix* clamp*"},
    {kApproximationWeight, true, "native_* half_* fast_* length* distance* normalize*"},
    {kDivisionWeight, true, "fdiv* ddiv* hdiv* frcp* drcp* hrcp* fmod* remainder* remquo*"},
    {kRootWeight, true, "sqrt* rsqrt* fsqrt* frsqrt* dsqrt* hsqrt* hrsqrt* hypot* rhypot*"},
    {kTranscendentalWeight, true,
     "sin* cos* tan* asin* acos* atan* exp* log* pow* rootn* cbrt* rcbrt* erf* lgamma* tgamma* "
     "normcdf*"}};

// Strips __builtin_ and leading underscores.
llvm::StringRef StemOf(llvm::StringRef name) {
  name.consume_front("__builtin_");
  return name.ltrim('_');
}

double WeightOf(llvm::StringRef name, uint32_t lanes) {
  const llvm::StringRef stem = StemOf(name);
  for (const auto& [weight, for_each_lane, patterns] : kFamilies) {
    if (!MatchesPattern({stem.data(), stem.size()}, patterns)) continue;
    // CUDA's __sinf is what OpenCL calls native_sin.
    const bool approximate =
        weight == kTranscendentalWeight && for_each_lane && name.drop_front(2) == stem;
    return (approximate ? kApproximationWeight : weight) * (for_each_lane ? lanes : 1);
  }
  return lanes;
}

Quantity TotalOf(Quantity (*size)(uint32_t)) { return size(0) * size(1) * size(2); }

std::optional<Quantity> LaunchValue(llvm::StringRef name, uint32_t dimension) {
  Quantity global = Quantity::GlobalSize(dimension);
  Quantity local = Quantity::LocalSize(dimension);
  if (name == "get_global_id") return Quantity::Index(global);
  if (name == "get_global_size") return global;
  if (name == "get_global_offset") return 0;
  if (name == "get_local_id" || name == "threadIdx") return Quantity::Index(local);
  if (name == "get_local_size" || name == "get_enqueued_local_size" || name == "blockDim") {
    return local;
  }
  if (name == "get_group_id" || name == "blockIdx") return Quantity::Index(global / local);
  if (name == "get_num_groups" || name == "gridDim") return global / local;
  return std::nullopt;
}

// The rank or the size that a method of a cooperative group returns.
Quantity GroupValue(const clang::CXXMemberCallExpr& call, llvm::StringRef name) {
  const clang::Expr* object = call.getImplicitObjectArgument();
  const clang::RecordDecl* group =
      object != nullptr ? object->IgnoreParenImpCasts()->getType()->getAsRecordDecl() : nullptr;
  const llvm::StringRef kind = group != nullptr ? group->getName() : "";
  if (kind != "grid_group" && kind != "thread_block") return Quantity::Unknown();
  Quantity size = TotalOf(kind == "grid_group" ? Quantity::GlobalSize : Quantity::LocalSize);
  if (name == "size" || name == "num_threads") return size;
  return name == "thread_rank" ? Quantity::Index(size) : Quantity::Unknown();
}

Quantity ResultOf(llvm::StringRef name, const std::vector<Value>& arguments) {
  const auto is = [stem = StemOf(name)](std::initializer_list<llvm::StringRef> names) {
    return llvm::is_contained(names, stem);
  };
  const auto at = [&](size_t i) {
    return i < arguments.size() ? arguments[i].number : Quantity::Unknown();
  };
  if (const double dimension = at(0).constant().value_or(-1); dimension >= 0 && dimension < 3) {
    if (const std::optional<Quantity> value = LaunchValue(name, dimension)) return *value;
  }
  if (is({"get_global_linear_id"})) return Quantity::Index(TotalOf(Quantity::GlobalSize));
  if (is({"get_local_linear_id"})) return Quantity::Index(TotalOf(Quantity::LocalSize));
  if (is({"min", "umin", "llmin", "fmin", "fminf"})) return Min(at(0), at(1));
  if (is({"max", "umax", "llmax", "fmax", "fmaxf"})) return Max(at(0), at(1));
  if (is({"clamp"})) return Min(Max(at(0), at(1)), at(2));
  if (is({"abs", "labs", "llabs", "fabs", "fabsf"})) return Max(at(0), 0 - at(0));
  if (is({"mul24", "umul24"})) return at(0) * at(1);
  if (is({"mad24", "mad", "fma", "fmaf"})) return at(0) * at(1) + at(2);
  if (is({"ceil", "ceilf"})) return Ceiling(at(0));
  if (is({"floor", "floorf"})) return Floor(at(0));
  if (is({"log2", "log2f"})) return Log2(at(0));
  if (is({"sqrt", "sqrtf"})) return Power(at(0), 0.5);
  if (is({"pow", "powf", "pown"})) return Power(at(0), at(1));
  if (is({"expect"}) || name.starts_with("convert_")) return at(0);
  return Quantity::Unknown();
}

// How many elements a call moves through each pointer that it is given.
Quantity ElementsMoved(llvm::StringRef stem, uint32_t lanes, const std::vector<Value>& arguments) {
  if (stem.starts_with("async_work_group_") && arguments.size() > 2) {
    return Max(arguments[2].number, 0).Otherwise(kGuessedTrips) / TotalOf(Quantity::LocalSize);
  }
  if (stem.starts_with("atom")) {
    return stem.starts_with("atomic_load") || stem.starts_with("atomic_store") ? 1 : 2;
  }
  if (stem.starts_with("vload") || stem.starts_with("vstore")) return lanes;
  return stem == "prefetch" || stem == "printf" ? 0 : 1;
}

}  // namespace

uint32_t LanesOf(clang::QualType type) {
  const auto* vector = type.isNull() ? nullptr : type->getAs<clang::VectorType>();
  return vector != nullptr ? vector->getNumElements() : 1;
}

double BytesOf(const clang::ASTContext& context, clang::QualType type) {
  if (type.isNull() || type->isDependentType() || type->containsErrors() ||
      type->isIncompleteType()) {
    return 0;
  }
  const clang::RecordDecl* record = type->getAsRecordDecl();
  const bool sized = record != nullptr
                         ? !record->isInvalidDecl()
                         : type->isScalarType() || type->isVectorType() || type->isAtomicType();
  return sized ? context.getTypeSizeInChars(type).getQuantity() : 0;
}

MemorySpace SpaceOf(clang::QualType type, MemorySpace otherwise) {
  const clang::LangAS space = type.isNull() ? clang::LangAS::Default : type.getAddressSpace();
  if (space == clang::LangAS::opencl_global) return MemorySpace::kGlobal;
  if (space == clang::LangAS::opencl_local || space == clang::LangAS::opencl_constant) {
    return MemorySpace::kOnChip;
  }
  return space == clang::LangAS::opencl_private ? std::min(otherwise, MemorySpace::kOnChip)
                                                : otherwise;
}

std::optional<Quantity> LaunchMember(const clang::MemberExpr& member) {
  const auto* base = llvm::dyn_cast<clang::DeclRefExpr>(member.getBase()->IgnoreParenImpCasts());
  if (base == nullptr || !IsBuiltIn(*base->getDecl())) return std::nullopt;
  const std::string axis = member.getMemberDecl()->getNameAsString();
  if (axis != "x" && axis != "y" && axis != "z") return std::nullopt;
  return LaunchValue(base->getDecl()->getNameAsString(), axis[0] - 'x');
}

Quantity CallBuiltIn(const clang::CallExpr& call, const std::vector<Value>& arguments,
                     Tally& tally) {
  const clang::FunctionDecl& function = *call.getDirectCallee();
  const std::string name = function.getNameAsString();
  const llvm::StringRef stem = StemOf(name);
  uint32_t lanes = LanesOf(call.getType());
  for (const clang::Expr* argument : call.arguments()) {
    lanes = std::max(lanes, LanesOf(argument->getType()));
  }
  const bool accesses = stem.starts_with("vload") || stem.starts_with("vstore");
  tally.AddOperations(accesses ? 1 : WeightOf(name, lanes));
  if (stem.starts_with("read_image") || stem.starts_with("write_image")) {
    tally.AddTraffic(kPixelBytes);
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const clang::QualType type = call.getArg(i)->getType();
    if (type.isNull() || !type->isPointerType() ||
        SpaceOf(type->getPointeeType(), arguments[i].points_to) != MemorySpace::kGlobal) {
      continue;
    }
    tally.AddTraffic(ElementsMoved(stem, lanes, arguments) *
                     BytesOf(function.getASTContext(), type->getPointeeType()));
  }
  const auto* method_call = llvm::dyn_cast<clang::CXXMemberCallExpr>(&call);
  return method_call != nullptr ? GroupValue(*method_call, name) : ResultOf(name, arguments);
}

}  // namespace encke::kernels::cost
