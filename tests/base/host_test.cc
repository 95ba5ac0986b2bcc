// What containers and batch systems do to a process.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "base/host_memory.h"
#include "base/process.h"
#include "tests/support/support.h"

namespace encke {
namespace {

using testing::Must;

uint64_t UsableWith(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root = Must(TemporaryFolder::Create());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    Must(WriteFile(root.path() / name, text + "\n"));
  }
  return UsableMemoryBytes(root.path());
}

TEST(HostMemory, IsTheLeastLimitOfAGroupAndThoseAboveIt) {
  EXPECT_EQ(UsableWith({}), PhysicalMemoryBytes());
  EXPECT_EQ(UsableWith({{"proc/self/cgroup", "0::/job/step"},
                        {"sys/fs/cgroup/job/step/memory.max", "max"},
                        {"sys/fs/cgroup/job/memory.max", "5000"},
                        {"sys/fs/cgroup/other/memory.max", "10"}}),
            5000);
  EXPECT_EQ(UsableWith({{"proc/self/cgroup", "5:cpu:/a\n4:memory:/docker/abc\n0::/"},
                        {"sys/fs/cgroup/memory/memory.limit_in_bytes", "7000"}}),
            7000);
}

TEST(Process, IsAwaitedWithoutPidfdOpen) {
  // A filter stays with the thread that installs it.
  std::jthread([] {
    std::array<sock_filter, 4> rules = {{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_open, 0, 1),
                                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{rules.size(), rules.data()};
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
    const Process child = Must(Process::Start({"/bin/sleep", {"1000"}}));
    EXPECT_TRUE(absl::IsDeadlineExceeded(child.Wait(Now()).status()));
    child.Signal(SIGTERM);
    EXPECT_EQ(Must(child.Wait(After(absl::Minutes(1)))).signal, SIGTERM);
  });
}

}  // namespace
}  // namespace encke
