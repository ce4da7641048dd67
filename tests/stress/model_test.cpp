#include "stress/model.hpp"

#include <atomic>
#include <cstdlib>
#include <iostream>

#include "support/support.hpp"
#include "test_device/test_device.hpp"

namespace ferry::testing {
namespace {

/// Runs random programs on every real device and on the test devices. FERRY_PROGRAMS sets the
/// number of programs.
TEST(RandomPrograms, GiveTheBytesAndErrorsOfASequentialModel) {
  for (const Abilities abilities : {Abilities::Blocking, Abilities::Bare, Abilities::Full}) {
    make_test_device(abilities);
  }
  const std::vector<Device> all = devices();
  for (const Device& device : all) std::cout << device << '\n';
  const char* wanted = std::getenv("FERRY_PROGRAMS");
  const std::size_t count = wanted ? parse_size(wanted) : 300;

  // Programs on different threads share the devices, with their pools and queues.
  std::atomic<std::uint32_t> next = 0;
  in_threads(3, [&](int /*thread*/) {
    for (std::uint32_t seed = 0; (seed = next++) < count && !HasFailure();) {
      EXPECT_TRUE(matches_sequential_model(seed, all));
    }
  });
}

}  // namespace
}  // namespace ferry::testing
