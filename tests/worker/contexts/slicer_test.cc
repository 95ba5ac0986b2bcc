#include "worker/contexts/slicer.h"

#include "tests/support/support.h"

namespace encke::worker {
namespace {

using ::testing::ElementsAre;

// Returns the sizes of the slices of that many launches, each of which then takes 2 ms.
std::vector<int> SliceSizes(Slicer& slicer, int launches, double seconds, bool single_step) {
  v1::CommandBatch batch;
  batch.set_single_step(single_step);
  for (int i = 0; i < launches; ++i) batch.add_commands()->mutable_launch()->set_kernel("k");
  std::vector<int> sizes;
  internal::Execute slice;
  for (int next = 0; next < launches;) {
    slicer.Cut(batch, next, seconds, slice);
    v1::Completion completion;
    for (int left = sizes.emplace_back(slice.commands().commands_size()); left > 0; --left) {
      completion.add_launch_starts(0);
      completion.add_launch_ends(2'000'000);
    }
    slicer.NoteTimes(slice, completion, [](const v1::Command::Launch&, double) {});
  }
  return sizes;
}

TEST(SlicerTest, ASliceFitsItsTimeOrHasOneLaunch) {
  Slicer slicer;
  EXPECT_THAT(SliceSizes(slicer, 6, 5e-3, false), ElementsAre(1, 2, 2, 1));
  EXPECT_THAT(SliceSizes(slicer, 2, 1e-3, false), ElementsAre(1, 1));
  EXPECT_THAT(SliceSizes(slicer, 2, 1, true), ElementsAre(1, 1));
}

}  // namespace
}  // namespace encke::worker
