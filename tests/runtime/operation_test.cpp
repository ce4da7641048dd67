#include <new>

#include <gtest/gtest.h>

#include "runtime/registry.hpp"
#include "runtime/timeline.hpp"
#include "transfer/task.hpp"

namespace ferry::detail {
namespace {

TEST(Operations, AWaitThatOnlyLacksMemoryIsTriedAgain) {
  Timeline timeline(host_device());
  bool ran = false;
  const auto operation = make_blocking("work", timeline, [&] { ran = true; });
  timeline.submit(operation);
  int waits = 0;
  operation->withdraw_unless([&] {
    if (++waits == 1) throw std::bad_alloc();
    operation->wait();
  });
  EXPECT_EQ(waits, 2);
  EXPECT_TRUE(ran);
  EXPECT_EQ(operation->failure(), nullptr);
}

}  // namespace
}  // namespace ferry::detail
