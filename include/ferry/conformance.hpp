#pragma once

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include <ferry/ferry.hpp>

#pragma GCC visibility push(default)

/// The conformance suite tests the library's guarantees on each device that it is given. To run it
/// on a back end, link the CMake target `ferry::conformance` and define `subjects()`.
namespace ferry::conformance {

/// An object whose destruction undoes something, such as a stall.
using Guard = std::shared_ptr<void>;

/// The ways in which the suite can control a simulated device. A test that needs a member that is
/// empty is skipped.
struct Controls {
  /// Stops the device from running a native stream's commands, until the returned guard is
  /// destroyed.
  std::function<Guard(void* native_stream)> stall;

  /// Makes one later copy fail, on any stream, after `spared` more copies have succeeded. The
  /// device stays usable.
  std::function<void(int spared)> fail_copy;

  /// Returns a device that nothing has used yet, and a function that makes that device fail for
  /// good.
  std::function<std::pair<Device, std::function<void()>>()> expendable_device;

  /// Makes a native stream as a user would. The returned pointer owns the stream.
  std::function<std::shared_ptr<void>()> native_stream;

  /// Queues a command that sets every byte of `view` to `value`, as a user's own kernel would.
  std::function<void(void* native_stream, const BufferView& view, std::byte value)> native_fill;
};

/// One device for the suite to test.
struct Subject {
  /// The name that appears in the tests' names. It may have only letters and digits.
  std::string name;
  /// Returns the device. It is called inside each test, so that listing the tests opens no device.
  std::function<Device()> device;
  /// How the suite can stall the device or make it fail, if it can.
  Controls controls;

  /// Prints the subject's name.
  friend std::ostream& operator<<(std::ostream& out, const Subject& subject) {
    return out << subject.name;
  }
};

/// Returns the devices to test. The program that links the suite defines this function.
std::vector<Subject> subjects();

}  // namespace ferry::conformance

#pragma GCC visibility pop
