// Compares Encke's own declarations of CUDA with the toolkit's headers.
#include <map>
#include <type_traits>

#include "executor/cuda/api.h"
#include "tests/support/support.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>
#endif

namespace encke::cuda {
namespace {

#if defined(CUDA_VERSION) && CUDA_VERSION >= 13000

// The type under which api.h passes a T.
template <typename T>
struct AsDeclared : std::conditional<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T> {};
template <>
struct AsDeclared<CUuuid*> : std::enable_if<sizeof(CUuuid) == sizeof(Uuid), Uuid*> {};
template <>
struct AsDeclared<nvrtcProgram> : std::type_identity<NvrtcProgram*> {};
template <>
struct AsDeclared<nvrtcProgram*> : std::type_identity<NvrtcProgram**> {};
template <typename Result, typename... Parameters>
struct AsDeclared<Result (*)(Parameters...)>
    : std::type_identity<typename AsDeclared<Result>::type (*)(
          typename AsDeclared<Parameters>::type...)> {};

template <typename Ours, typename Theirs>
void ExpectSameType(const char* name) {
  EXPECT_TRUE((std::is_same_v<Ours, typename AsDeclared<Theirs>::type>)) << name;
}

#define COMPARE_TYPES(name, theirs, suffix, parameters) \
  ExpectSameType<decltype(Api::name), decltype(&(theirs))>(#theirs);

TEST(CudaApiTest, DriverSignaturesMatchTheToolkit) {
  using Api = DriverApi;
  ENCKE_DRIVER_FUNCTIONS(COMPARE_TYPES)
}

TEST(CudaApiTest, NvrtcSignaturesMatchTheToolkit) {
  using Api = NvrtcApi;
  ENCKE_NVRTC_FUNCTIONS(COMPARE_TYPES)
}

TEST(CudaApiTest, SymbolsAreThoseThatTheToolkitLinks) {
#define EXPANDED(text) #text
#define PAIR(name, theirs, suffix, parameters) {#theirs #suffix, EXPANDED(theirs)},
  const std::map<std::string, std::string> symbols = {ENCKE_DRIVER_FUNCTIONS(PAIR)
                                                          ENCKE_NVRTC_FUNCTIONS(PAIR)};
#undef PAIR
#undef EXPANDED
  for (const auto& [ours, theirs] : symbols) {
    EXPECT_EQ(ours == "cuEventElapsedTime" ? ours + "_v2" : ours, theirs);
  }
}

TEST(CudaApiTest, ConstantsMatchTheToolkit) {
#define COMPARE(name, theirs, value) EXPECT_EQ(name, static_cast<int>(theirs));
  ENCKE_CUDA_CONSTANTS(COMPARE)
#undef COMPARE
}

#else

TEST(CudaApiTest, MatchesTheToolkit) {
  GTEST_SKIP() << "the headers of CUDA 13 or later were not found when the tests were built";
}

#endif

}  // namespace
}  // namespace encke::cuda
