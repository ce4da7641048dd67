#include "pager/deferring_mutex.hpp"

#include <vector>

#include <gtest/gtest.h>

namespace ferry::detail {
namespace {

TEST(DeferringMutex, TasksRunInOrderOnceItIsFree) {
  DeferringMutex mutex;
  std::vector<int> ran;
  std::unique_lock held(mutex);
  for (const int number : {1, 2}) {
    DeferringMutex::Tasks task;
    task.emplace_back([&, number] {
      const std::lock_guard again(mutex);
      ran.push_back(number);
    });
    mutex.defer(std::move(task));
  }
  EXPECT_TRUE(ran.empty());
  held.unlock();
  EXPECT_EQ(ran, (std::vector{1, 2}));
}

}  // namespace
}  // namespace ferry::detail
