#include "worker/devices/discovery.h"

#include "base/files.h"
#include "tests/support/support.h"
#include "worker/control/membership.h"

namespace encke::worker {
namespace {

using testing::Must;

FoundDevice ListedBy(const std::string& runtime, const std::string& text) {
  return {.device = testing::Proto<v1::Device>(text + " runtimes { platform: '" + runtime + "' }"),
          .launchers = {{.program = runtime}}};
}

TEST(MergeSameGpus, OneGpuThroughTwoRuntimesIsOneDevice) {
  const auto merged =
      MergeSameGpus({ListedBy("cuda", "kind: GPU uuid: 'a'"),
                     ListedBy("cuda", "kind: GPU uuid: 'b' pci_address: '0000:3b:00'"),
                     ListedBy("opencl", "kind: GPU pci_address: '0000:3b:00'"),
                     ListedBy("opencl", "kind: GPU uuid: 'a'")});
  ASSERT_EQ(merged.size(), 2);
  for (const FoundDevice& found : merged) {
    ASSERT_EQ(found.launchers.size(), 2);
    EXPECT_EQ(found.launchers[1].program, "opencl");
    EXPECT_EQ(found.device.runtimes(1).platform(), "opencl");
  }
}

TEST(MergeSameGpus, PartitionsOfOneCardAndDevicesWithoutIdsStayApart) {
  EXPECT_EQ(MergeSameGpus({ListedBy("cuda", "kind: GPU uuid: 'a' pci_address: '0000:3b:00'"),
                           ListedBy("opencl", "kind: GPU uuid: 'b' pci_address: '0000:3b:00'"),
                           ListedBy("one", "kind: GPU"), ListedBy("two", "kind: GPU")})
                .size(),
            4);
}

TEST(Identity, LastsAndCarriesAVersion) {
  const auto folder = Must(TemporaryFolder::Create());
  const std::string made = Must(LoadIdentity(folder.path()));
  EXPECT_EQ(Must(LoadIdentity(folder.path())), made);
  Must(WriteFile(folder.path() / "identity", "encke-worker 1 abc\r\n"));
  EXPECT_EQ(Must(LoadIdentity(folder.path())), "abc");
  Must(WriteFile(folder.path() / "identity", "encke-worker 2 abc\n"));
  EXPECT_TRUE(testing::FailsWith(LoadIdentity(folder.path()), "newer release"));
}

}  // namespace
}  // namespace encke::worker
