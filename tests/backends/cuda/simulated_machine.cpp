#include "backends/cuda/simulated_machine.hpp"

#include <algorithm>

namespace ferry::testing {

SimulatedMachine::~SimulatedMachine() { EXPECT_EQ(violations(), std::vector<std::string>()); }

void SimulatedMachine::boot(const sim::Profile& profile, const sim::Behaviour& behaviour,
                            cuda::Ptx ptx) {
  // Open devices never close, so each machine gets a driver under a name of its own.
  static int boots = 0;
  family_ = "cuda-" + std::to_string(++boots);
  sim::restart(profile, behaviour);
  backend::register_driver(family_, cuda::make_driver(ptx));
}

Device SimulatedMachine::gpu(int index) const {
  return Device::parse(family_ + ':' + std::to_string(index));
}

Buffer SimulatedMachine::allocate_in(MemoryLocation location, std::size_t size, int index) const {
  return {gpu(index), BufferDescriptor(size, any_usage).with_location(location)};
}

HostTransferBuffer SimulatedMachine::pinned(const Bytes& bytes) const {
  HostTransferBuffer buffer({std::ssize(bytes)}, DType::U8, HostTransferPolicy::Transfer, gpu());
  std::ranges::copy(bytes, buffer.as_writable_span<std::uint8_t>().begin());
  return buffer;
}

::testing::AssertionResult SimulatedMachine::nothing_leaks(int count) const {
  for (int index = 0; index < count; ++index) trim(gpu(index));
  std::vector<std::string> found = sim::holdings();
  for (int index = 0; index < count; ++index) {
    for (const std::string kept :
         {"a module", "a module", "a module", "1 retains of the context"}) {
      const auto excused = std::ranges::find(found, kept + " on device " + std::to_string(index));
      if (excused != found.end()) found.erase(excused);
    }
  }
  if (found.empty()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << ::testing::PrintToString(found);
}

std::uint64_t calls_to(std::string_view function) {
  const sim::Counters counters = sim::counters();
  const auto found = counters.calls_to.find(function);
  return found == counters.calls_to.end() ? 0 : found->second;
}

std::vector<std::string> violations() {
  std::vector<std::string> texts;
  for (const sim::Violation& violation : sim::take_violations()) {
    texts.push_back(std::string(sim::name(violation.rule)) + ": " + violation.message);
  }
  return texts;
}

}  // namespace ferry::testing
