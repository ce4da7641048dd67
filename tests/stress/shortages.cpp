// Replaces `operator new` and `pthread_create` throughout the program, so that they can fail.

#include "stress/shortages.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#include <dlfcn.h>
#include <pthread.h>

namespace ferry::testing {
namespace {

/// For each resource, the number of requests up to and including the one to refuse. Zero means that
/// no request is refused.
constinit std::array<std::atomic<int>, 2> countdowns{};

std::atomic<int>& countdown(Resource resource) {
  return countdowns.at(static_cast<std::size_t>(resource));
}

bool refuses(Resource resource) {
  int left = countdown(resource);
  while (left > 0 && !countdown(resource).compare_exchange_weak(left, left - 1)) {
  }
  return left == 1;
}

}  // namespace

Shortage::Shortage(Resource resource, int spared) : resource_(resource) {
  countdown(resource) = spared + 1;
}

Shortage::~Shortage() { countdown(resource_) = 0; }

bool Shortage::was_triggered() const { return countdown(resource_) == 0; }

}  // namespace ferry::testing

using ferry::testing::refuses;
using ferry::testing::Resource;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return refuses(Resource::Heap) ? nullptr : std::malloc(size > 0 ? size : 1);
}

void* operator new(std::size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*function)(void*), void* argument) noexcept {
  // A sanitizer has to see each thread start.
  static void* const sanitizer = dlsym(RTLD_DEFAULT, "__interceptor_pthread_create");
  static void* const real = sanitizer ? sanitizer : dlsym(RTLD_NEXT, "pthread_create");
  if (refuses(Resource::Threads)) return EAGAIN;
  return reinterpret_cast<decltype(&pthread_create)>(real)(thread, attributes, function, argument);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
