#include "base/thread_pool.h"

#include <gmock/gmock.h>

#include <csignal>
#include <latch>

namespace encke {
namespace {

TEST(ThreadPool, FinishesQueuedWorkInOrderBeforeItIsDestroyed) {
  std::vector<int> order;
  {
    ThreadPool pool(1);
    for (int i = 0; i < 4; ++i) pool.Add([&order, i] { order.push_back(i); });
  }
  EXPECT_THAT(order, ::testing::ElementsAre(0, 1, 2, 3));
}

TEST(ThreadPool, StartsAnotherThreadWhileTheOthersAreBusy) {
  std::latch together(3);
  std::atomic<int> met = 0;
  {
    ThreadPool pool(3);
    for (int i = 0; i < 3; ++i) {
      pool.Add([&] {
        together.arrive_and_wait();
        ++met;
      });
    }
  }
  EXPECT_EQ(met, 3);
}

TEST(ThreadPool, StopsRunningWorkAndSkipsQueuedWork) {
  const std::stop_source running;
  std::latch begun(1);
  std::latch stopped(1);
  const std::stop_callback on_stop(running.get_token(), [&] { stopped.count_down(); });
  bool ran = false;
  {
    ThreadPool pool(1);
    const auto block = [&] {
      begun.count_down();
      stopped.wait();
    };
    pool.Add(block, running);
    pool.Add([&] { ran = true; }, std::stop_source());
    begun.wait();
  }
  EXPECT_TRUE(running.stop_requested());
  EXPECT_FALSE(ran);
}

TEST(ThreadPool, LeavesSignalsToTheProgramsOwnThreads) {
  sigset_t blocked;
  ThreadPool(1).Add([&] { pthread_sigmask(SIG_BLOCK, nullptr, &blocked); });
  EXPECT_EQ(sigismember(&blocked, SIGINT), 1);
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  EXPECT_EQ(sigismember(&blocked, SIGINT), 0);
}

}  // namespace
}  // namespace encke
