#pragma once

#include <cstdint>

namespace ferry::testing {

enum class Resource : std::uint8_t { Heap, Threads };

/// While this object lives, `spared` requests for the resource succeed and the next is refused, on
/// whichever thread makes it. Later requests succeed again.
class Shortage {
 public:
  Shortage(Resource resource, int spared);
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage();

  [[nodiscard]] bool was_triggered() const;

 private:
  Resource resource_;
};

}  // namespace ferry::testing
