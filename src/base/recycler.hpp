#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "base/parking.hpp"
#include "base/process.hpp"

namespace ferry::detail {

/// An allocator for objects that one thread keeps making and another destroys. With `malloc`, the
/// two threads would contend for a lock on every object. Here each thread keeps its own list of
/// free blocks, and takes a lock only to hand over or fetch a full list.
template <std::size_t Size>
class Recycler {
 public:
  static void* take() {
    Local& own = local();
    if (own.first == nullptr && !own.closed) {
      own.first = depot().take();
      own.count = own.first ? list_size : 0;
    }
    if (own.first == nullptr) return ::operator new(Size);
    --own.count;
    return std::exchange(own.first, own.first->next);
  }

  static void give(void* memory) noexcept {
    Local& own = local();
    if (own.closed) return ::operator delete(memory);
    if (own.count == list_size) {
      Block* full = std::exchange(own, {}).first;
      if (!depot().keep(full)) free_list(full);
    }
    own.first = ::new (memory) Block{own.first};
    ++own.count;
  }

 private:
  static constexpr std::size_t list_size = 64;
  static constexpr std::size_t most_lists = 256;

  struct Block {
    Block* next;
  };
  static_assert(Size >= sizeof(Block));

  /// One thread's list. It has no destructor, so that it can still be used while the thread ends.
  struct Local {
    Block* first = nullptr;
    std::size_t count = 0;
    bool closed = false;
  };

  class Depot {
   public:
    Block* take() noexcept {
      const std::lock_guard lock(lock_);
      return count_ > 0 ? lists_[--count_] : nullptr;
    }
    bool keep(Block* list) noexcept {
      const std::lock_guard lock(lock_);
      if (count_ == most_lists) return false;
      lists_[count_++] = list;
      return true;
    }

   private:
    SpinLock lock_;
    std::size_t count_ = 0;
    std::array<Block*, most_lists> lists_{};
  };

  static Depot& depot() {
    static constinit ProcessLocal<Depot> shared;
    return shared.get();
  }

  static Local& local() noexcept {
    static constinit thread_local Local own;
    struct Closer {
      ~Closer() { free_list(std::exchange(own, {.closed = true}).first); }
    };
    if (!own.closed) {
      [[maybe_unused]] static thread_local const Closer closer;
    }
    return own;
  }

  static void free_list(Block* first) noexcept {
    while (first) ::operator delete(std::exchange(first, first->next));
  }
};

/// An allocator for `std::allocate_shared`, which asks for one object at a time.
template <class T>
struct RecyclingAllocator {
  using value_type = T;
  static_assert(alignof(T) <= alignof(std::max_align_t));

  RecyclingAllocator() noexcept = default;
  template <class Other>
  RecyclingAllocator(RecyclingAllocator<Other> /*other*/) noexcept {}

  T* allocate(std::size_t /*one*/) { return static_cast<T*>(Recycler<sizeof(T)>::take()); }
  void deallocate(T* object, std::size_t /*one*/) noexcept { Recycler<sizeof(T)>::give(object); }

  friend bool operator==(RecyclingAllocator, RecyclingAllocator) = default;
};

}  // namespace ferry::detail
