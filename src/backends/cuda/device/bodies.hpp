#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backends/cuda/device/decoding.hpp"
#include "backends/cuda/device/elements.hpp"
#include "backends/cuda/device/parameters.hpp"

/// What one thread of each kernel does with its item. It is `constexpr` so that the same code
/// compiles for the device and, in tests, for the host. `Memory` turns an address into a pointer,
/// by `reading<T>(address)` and `writing<T>(address)`.
namespace ferry::cuda {

/// Adjacent elements, aligned so that they are loaded and stored with the fewest instructions.
template <class T, std::size_t Count>
struct alignas(sizeof(T) * Count) Lanes : std::array<T, Count> {};

using WidestWord = Lanes<std::uint64_t, 2>;

/// Calls `visit` with a value of the type that has `size` bytes.
template <class Visit>
constexpr void select_word(std::uint64_t size, Visit visit) {
  if (size == sizeof(WidestWord)) return visit(WidestWord{});
  if (size == sizeof(std::uint64_t)) return visit(std::uint64_t{});
  if (size == sizeof(std::uint32_t)) return visit(std::uint32_t{});
  if (size == sizeof(std::uint16_t)) return visit(std::uint16_t{});
  visit(std::uint8_t{});
}

template <class Memory>
constexpr void process(Memory& memory, Addresses at, const MoveItem& item) {
  select_word(item.size, [&]<class Word>(Word) {
    *memory.template writing<Word>(at.dst) = *memory.template reading<Word>(at.src);
  });
}

template <class Memory>
constexpr void process(Memory& memory, Addresses at, const FillItem& item) {
  select_word(item.size, [&]<class Word>(Word) {
    if constexpr (std::is_same_v<Word, WidestWord>) {
      *memory.template writing<Word>(at.dst) = {item.pattern};
    } else {
      *memory.template writing<Word>(at.dst) = static_cast<Word>(item.pattern[0]);
    }
  });
}

/// Does the cast if its source widens to `Wide`, and says whether it did.
template <class Wide, std::size_t Count, class Memory>
constexpr bool cast_through(Memory& memory, Addresses at, const CastItem& item) {
  std::array<Wide, Count> values{};
  bool loaded = false;
  CastElements::select(item.src, [&]<class From>(From) {
    if constexpr (std::is_same_v<typename From::Wide, Wide>) {
      const auto stored = *memory.template reading<Lanes<typename From::Stored, Count>>(at.src);
      for (std::size_t i = 0; i < Count; ++i) values[i] = From::widen(stored[i]);
      loaded = true;
    }
  });
  if (!loaded) return false;
  CastElements::select(item.dst, [&]<class To>(To) {
    Lanes<typename To::Stored, Count> stored{};
    for (std::size_t i = 0; i < Count; ++i) stored[i] = To::narrow(values[i]);
    *memory.template writing<decltype(stored)>(at.dst) = stored;
  });
  return true;
}

template <std::size_t Count, class Memory>
constexpr bool cast_lanes(Memory& memory, Addresses at, const CastItem& item) {
  return cast_through<float, Count>(memory, at, item) ||
         cast_through<std::int32_t, Count>(memory, at, item) ||
         cast_through<double, Count>(memory, at, item) ||
         cast_through<std::int64_t, Count>(memory, at, item) ||
         cast_through<std::uint64_t, Count>(memory, at, item);
}

template <class Memory>
constexpr void process(Memory& memory, Addresses at, const CastItem& item) {
  item.single ? cast_lanes<1>(memory, at, item)
              : cast_lanes<CastItem::most_lanes>(memory, at, item);
}

/// Runs one thread of a kernel: finds the thread's item, and processes it.
template <class Memory, class Item>
constexpr void run_thread(Memory& memory, std::uint32_t index, const ThreadMap& map,
                          const Item& item) {
  if (index < map.items) process(memory, map.locate(memory, index), item);
}

}  // namespace ferry::cuda
