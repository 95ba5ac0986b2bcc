// ExpressionPrinter: the operations that a block's threads, or a warp's lanes, do together.
//
// All threads of the block make each call, live or not. No helper branches on its arguments, or
// PoCL 3.1 miscompiles the loops that call it.
#include "absl/strings/str_replace.h"
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/expression_printer.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr char kCountBody[] = R"({
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if ((get_local_id(0) | get_local_id(1) | get_local_id(2)) == 0) *tally = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(tally, condition);
  barrier(CLK_LOCAL_MEM_FENCE);
  return *tally;
})";

// `lanes` has a word for each thread.
constexpr char kShuffleBody[] = R"({
  lanes[@rank] = word & -(uint)live;@announce
  barrier(CLK_LOCAL_MEM_FENCE);@verify
  const uint from = (@rank & ~31u) | (source & 31);
  const uint result = lanes[min(from, @size - 1)] & -(uint)(from < @size);
  barrier(CLK_LOCAL_MEM_FENCE);
  return result;
})";
constexpr char kBallotBody[] = R"({
  lanes[@rank] = 0;@announce
  barrier(CLK_LOCAL_MEM_FENCE);@verify
  atomic_or(&lanes[@rank & ~31u], (uint)(condition & live) << (@rank & 31));
  barrier(CLK_LOCAL_MEM_FENCE);
  const uint result = lanes[@rank & ~31u];
  barrier(CLK_LOCAL_MEM_FENCE);
  return result;
})";
constexpr char kCheckedSyncBody[] = R"({@announce
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);@verify
  barrier(CLK_LOCAL_MEM_FENCE);
})";

// On a GPU, an operation waits for each lane in its mask, until that lane exits or comes to any
// operation with the same mask. The port runs one branch after the other, and so cannot pair two
// different calls. It detects the need instead, with two more words for each thread. A warp's first
// has the lanes that its live lanes name. The second is 1 once the thread has been named while it
// was not live, and 3 if it has then come to another operation.
constexpr char kAnnounce[] = R"(
  atomic_or(&lanes[@size + (@rank & ~31u)], mask & -(uint)live);)";
constexpr char kVerify[] = R"(
  const uint named = atomic_and(&lanes[@size + (@rank & ~31u)], ~(1u << (@rank & 31)));
  const uint missed = lanes[2 * @size + @rank] | (named >> (@rank & 31) & !live);
  lanes[2 * @size + @rank] = missed | (missed & live & (mask != 0)) << 1;)";

// The same operations, for a port that has loops over its threads.
constexpr char kAnyOnArrays[] = R"({
  uchar found = 0;
  ENCKE_ROLLED for (int t = 0; t < @size; ++t) found |= live[t];
  return found;
})";
constexpr char kCountOnArrays[] = R"({
  int count = 0;
  ENCKE_ROLLED for (int t = 0; t < @size; ++t) count += live[t] && @counted;
  ENCKE_ROLLED for (int t = 0; t < @size; ++t) result[t] = @result;
})";
constexpr char kShuffleOnArrays[] = R"({@check
  ENCKE_ROLLED for (int t = 0; t < @size; ++t) {
    if (!live[t]) continue;
    const int from = (t & ~31) | (source[t] & 31);
    result[t] = from < @size && live[from] ? word[from] : 0;
  }
})";
constexpr char kBallotOnArrays[] = R"({@check
  ENCKE_ROLLED for (int first = 0; first < @size; first += 32) {
    const int end = min(first + 32, (int)@size);
    uint bits = 0;
    ENCKE_ROLLED for (int t = first; t < end; ++t) bits |= (uint)(live[t] && condition[t]) << (t & 31);
    ENCKE_ROLLED for (int t = first; t < end; ++t) result[t] = bits;
  }
})";
constexpr char kCheckOnArrays[] = R"(
  ENCKE_ROLLED for (int first = 0; first < @size; first += 32) {
    const int end = min(first + 32, (int)@size);
    uint named = 0;
    ENCKE_ROLLED for (int t = first; t < end; ++t) named |= live[t] ? mask[t] : 0;
    ENCKE_ROLLED for (int t = first; t < end && named != 0; ++t) {
      const uint missed = lanes[2 * @size + t] | (named >> (t & 31) & !live[t]);
      lanes[2 * @size + t] = missed | (missed & (live[t] && mask[t] != 0)) << 1;
    }
  })";

}  // namespace

Code ExpressionPrinter::AnyLive(const Code& live) {
  const std::string body = absl::StrReplaceAll(kAnyOnArrays, {{"@size", unit_.BlockSize()}});
  return CallOf(unit_.Helper("any", "uchar", "(const uchar* live)", body), {ArrayOf(live)});
}

Code ExpressionPrinter::CollectiveOnArrays(const std::string& name, std::vector<Code> arguments) {
  const bool checks = unit_.analysis().convergence.warps_diverge;
  if (name == "__syncthreads" || (name == "__syncwarp" && !checks)) return {};
  const bool of_warp = !name.starts_with("__syncthreads");
  if (of_warp) arguments.push_back(unit_.Lanes(instance_.hidden));
  const auto call = [&](const char* parameters, const char* body) {
    const std::string text =
        absl::StrReplaceAll(absl::StrReplaceAll(body, {{"@check", checks ? kCheckOnArrays : ""}}),
                            {{"@size", unit_.BlockSize()},
                             {"@counted", name.ends_with("and") ? "!condition[t]" : "condition[t]"},
                             {"@result", name.ends_with("and")  ? "count == 0"
                                         : name.ends_with("or") ? "count != 0"
                                                                : "count"}});
    const std::string list = absl::StrCat("(", of_warp ? "const uint* mask, " : "", parameters,
                                          of_warp ? ", __local uint* lanes)" : ")");
    return CallOf(unit_.Helper(name.substr(name.rfind('_') + 1), "void", list, text), arguments);
  };
  if (!of_warp) return call("const int* condition, const uchar* live, int* result", kCountOnArrays);
  if (name == "__syncwarp") return call("const uchar* live", "{@check\n}");
  if (name == "__encke_ballot") {
    return call("const uchar* condition, const uchar* live, uint* result", kBallotOnArrays);
  }
  return call("const uint* word, const uint* source, const uchar* live, uint* result",
              kShuffleOnArrays);
}

Code ExpressionPrinter::CountThreads(const Code& condition) {
  return CallOf(unit_.Helper("count", "int", "(bool condition, __local int* tally)", kCountBody),
                {condition, unit_.VoteCounter(instance_.hidden)});
}

Code ExpressionPrinter::Collective(const std::string& name, std::vector<Code> arguments,
                                   const Code& live) {
  const auto count = [&](const Code& condition) {
    return CountThreads(Infix(live, "&&", condition));
  };
  if (name == "__syncthreads_count") return count(arguments[0]);
  if (name == "__syncthreads_or") return Infix(count(arguments[0]), "!=", {"0"});
  if (name == "__syncthreads_and") return Infix(count(Prefixed("!", arguments[0])), "==", {"0"});
  const bool checks = unit_.analysis().convergence.warps_diverge;
  if (name == "__syncthreads" || (name == "__syncwarp" && !checks)) {
    return {*FindPattern("__syncthreads", TypeKind::kAny)};
  }
  arguments.insert(arguments.end(), {live, unit_.Lanes(instance_.hidden)});
  const auto call = [&](const char* stem, const char* result, const char* own, const char* body) {
    const std::string text = absl::StrReplaceAll(
        absl::StrReplaceAll(
            body, {{"@announce", checks ? kAnnounce : ""}, {"@verify", checks ? kVerify : ""}}),
        {{"@rank", unit_.ThreadRank()}, {"@size", unit_.BlockSize()}});
    const std::string parameters =
        absl::StrCat("(uint mask", own, ", bool live, __local uint* lanes)");
    return CallOf(unit_.Helper(stem, result, parameters, text), arguments);
  };
  if (name == "__syncwarp") return call("sync_warp", "void", "", kCheckedSyncBody);
  if (name == "__encke_ballot") return call("ballot", "uint", ", bool condition", kBallotBody);
  return call("shuffle", "uint", ", uint word, uint source", kShuffleBody);
}

}  // namespace encke::kernels::to_opencl
