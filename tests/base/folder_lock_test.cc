#include "base/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "tests/support/support.h"

namespace encke::testing {
namespace {

class FolderLockTest : public ::testing::Test {
 protected:
  absl::StatusOr<FolderLock> Acquire() const { return FolderLock::Acquire(folder_.path()); }

  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  const std::filesystem::path holder_ = folder_.path() / "holder";
};

TEST_F(FolderLockTest, HasOneHolderAndNamesIt) {
  {
    const FolderLock lock = Must(Acquire());
    EXPECT_TRUE(FailsWith(Acquire(), absl::StrCat("(process ", getpid(), " on ")));
  }
  EXPECT_FALSE(std::filesystem::exists(holder_));
  Must(Acquire());
}

// The first release of Encke takes only this flock.
TEST_F(FolderLockTest, ExcludesAndIsExcludedByFlockOnTheFolder) {
  const Fd folder(open(folder_.path().c_str(), O_RDONLY | O_CLOEXEC));
  {
    const FolderLock lock = Must(Acquire());
    EXPECT_NE(flock(folder.get(), LOCK_EX | LOCK_NB), 0);
  }
  ASSERT_EQ(flock(folder.get(), LOCK_EX | LOCK_NB), 0);
  EXPECT_TRUE(FailsWith(Acquire(), "another process is using"));
}

// An NFS server would show only this one of another host's locks.
TEST_F(FolderLockTest, IsExcludedByALockOnTheFileAlone) {
  const Fd file(open((folder_.path() / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  ASSERT_EQ(fcntl(file.get(), F_OFD_SETLK, &whole), 0);
  EXPECT_TRUE(FailsWith(Acquire(), "another process is using"));
}

TEST_F(FolderLockTest, ReplacesAnotherHostOnlyIfItsLockWouldHaveShown) {
  if (!LocksReachAllHosts(Must(ReadFile("/proc/self/mountinfo", 1 << 26)),
                          std::filesystem::canonical(folder_.path()))) {
    GTEST_SKIP() << "the temporary folder is on a file system whose locks may be local";
  }
  const std::string other = "encke-holder 1\nlab9\n77\nits-machine\nits-boot 5\n";
  Must(WriteFile(holder_, other + "local-locks\n"));
  EXPECT_TRUE(FailsWith(Acquire(), "(process 77 on lab9), or did not end cleanly"));
  for (const std::string& left : {other + "shared-locks\n", std::string()}) {
    Must(WriteFile(holder_, left));
    Must(Acquire());
  }
}

TEST(Mounts, TellWhereLocksReachAllHosts) {
  const auto reach = [](const std::string& mount, const char* folder = "/my home/ann") {
    return LocksReachAllHosts(
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 20 0:40 / /my\\040home rw shared:7 - autofs systemd-1 rw\n"
        "31 30 0:41 / /my\\040home rw shared:8 master:1 - " +
            mount + "\n",
        folder);
  };
  for (const char* mount : {"nfs4 lab:/home rw,vers=4.2,local_lock=none", "lustre lab:/l rw,flock",
                            "nfs lab:/home rw,vers=3,local_lock=flock", "xfs /dev/sdb rw"}) {
    EXPECT_TRUE(reach(mount)) << mount;
  }
  for (const char* mount :
       {"nfs lab:/home rw,vers=3,nolock,local_lock=all", "nfs4 lab:/home rw,local_lock=posix",
        "lustre lab:/l rw,localflock", "lustre lab:/l rw,noflock", "cifs //lab/home rw,nobrl",
        "fuse.sshfs lab: rw", "beegfs nodev rw"}) {
    EXPECT_FALSE(reach(mount)) << mount;
    EXPECT_FALSE(reach(mount, "/my home")) << mount;
    EXPECT_TRUE(reach(mount, "/my homework")) << mount;
  }
}

}  // namespace
}  // namespace encke::testing
