#pragma once

#include <gtest/gtest.h>

#include <ferry/conformance.hpp>

#include "support/support.hpp"

/// Skips a test that needs a control that its subject does not have.
#define FERRY_REQUIRE_CONTROL(control, ability) \
  if (!controls.control) GTEST_SKIP() << "skipped: this device " ability

#define FERRY_RUN_ON_SUBJECTS(suite)                                                \
  INSTANTIATE_TEST_SUITE_P(Conformance, suite, ::testing::ValuesIn(all_subjects()), \
                           [](const auto& test) { return test.param.name; })

namespace ferry::conformance {

using namespace ferry::testing;
using enum ErrorCode;

/// `subjects()`, which is called once.
const std::vector<Subject>& all_subjects();

/// One device, and two streams on it.
class Conformance : public ::testing::TestWithParam<Subject> {
 protected:
  /// Waits for the streams, so that one test's work does not show in the next test's statistics.
  void TearDown() override;

  /// Memory on the device.
  [[nodiscard]] Buffer allocate(std::size_t size) const { return testing::allocate(device, size); }
  [[nodiscard]] Buffer buffer_of(const Bytes& bytes) const {
    return testing::buffer_of(device, bytes);
  }
  template <class T>
  [[nodiscard]] BufferView tensor(const std::vector<T>& values,
                                  const std::optional<Shape>& shape = std::nullopt) const {
    return tensor_of(device, values, shape);
  }

  /// A transfer buffer for the device.
  [[nodiscard]] HostTransferBuffer staged(const Bytes& bytes) const;
  template <class T>
  [[nodiscard]] HostTransferBuffer transfer_buffer(const Shape& shape) const {
    return {shape, dtype_of<T>, HostTransferPolicy::Transfer, device};
  }

  /// Holds up a stream until the guard is dropped: on the device if it can stall, else by a task.
  [[nodiscard]] Guard hold(const Stream& held) const;

  const Controls& controls = GetParam().controls;
  const Device cpu = Device::cpu();
  const Device device = GetParam().device();
  const Stream stream{device};
  const Stream other{device};
};

/// 0, 1, 2 and so on.
template <class T>
std::vector<T> iota(std::size_t count) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>(i);
  return values;
}

using Order = Conformance;
using Events = Conformance;
using Lifetime = Conformance;
using Failure = Conformance;
using Buffers = Conformance;
using Copies = Conformance;
using Indexed = Conformance;
using HostTransfers = Conformance;
using Arrays = Conformance;
using Memory = Conformance;
using NativeStreams = Conformance;
using Loads = Conformance;
using Decoding = Conformance;

}  // namespace ferry::conformance
