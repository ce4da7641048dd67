#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cuda_sim/driver/abi.hpp"

namespace ferry::sim {

/// Thrown to end a call or a kernel with an error. It has a rule if the caller is at fault.
struct Refusal {
  CUresult code;
  std::optional<Rule> rule;
  std::string reason;
};

/// Ends the call with an error that a correct program may meet.
[[noreturn]] void refuse(CUresult code);

/// Ends the call with an error, because the caller broke a rule.
[[noreturn]] void reject(Rule rule, CUresult code, std::string reason);

/// Rejects a bad argument. `expectation` says what the argument should have been.
[[noreturn]] void reject_argument(std::string_view expectation);

inline void require(bool holds, const char* expectation) {
  if (!holds) reject_argument(expectation);
}

template <class T>
T& required(T* pointer) {
  require(pointer != nullptr, "a pointer that is not null");
  return *pointer;
}

void require_flags(unsigned flags, unsigned known);

/// Rejects a product that overflows.
std::size_t checked_product(std::size_t a, std::size_t b);

/// The violations that no test has claimed. Guarded by the driver's lock.
struct ViolationLog {
  void add(Rule rule, std::string_view function, std::string_view reason);

  std::vector<Violation> unclaimed;
  std::uint64_t seed = 0;
};

ViolationLog& violation_log();

void print(const Violation& violation);

std::string hex(Address address);

inline void append(std::string& out, std::string_view part) { out += part; }
void append(std::string& out, std::integral auto part) { out += std::to_string(part); }

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

}  // namespace ferry::sim
