// What the machine can do with no library in the way.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "timing.hpp"

namespace {

enum class Method : std::uint8_t { Libc, VectorStores, StreamingStores, PrefetchAndStream };

constexpr std::size_t line = 64;

#if defined(__AVX512F__)
using Vector = __m512i;
void stream(Vector* dst, Vector value) { _mm512_stream_si512(dst, value); }
#elif defined(__AVX__)
using Vector = __m256i;
void stream(Vector* dst, Vector value) { _mm256_stream_si256(dst, value); }
#elif defined(__x86_64__)
using Vector = __m128i;
void stream(Vector* dst, Vector value) { _mm_stream_si128(dst, value); }
#else
using Vector [[gnu::vector_size(16)]] = std::uint64_t;
void stream(Vector* dst, Vector value) { *dst = value; }
#endif

/// One thread's share. Both sides are whole cache lines.
struct Traffic {
  std::byte* dst;
  std::size_t written;
  const std::byte* src;
  std::size_t read;
};

/// Reads and writes in step, a line at a time on the smaller side.
template <Method How>
void move_lines(const Traffic traffic) {
  const std::size_t smaller =
      traffic.read == 0 ? traffic.written : std::min(traffic.read, traffic.written);
  if (smaller == 0) return;
  const std::size_t lines_read = traffic.read / smaller;
  const std::size_t lines_written = traffic.written / smaller;
  constexpr std::size_t vectors = line / sizeof(Vector);
  auto* dst = reinterpret_cast<Vector*>(traffic.dst);
  const auto* src = reinterpret_cast<const Vector*>(traffic.src);
  constexpr std::size_t ahead = 2048 / sizeof(Vector);
  // The value is not zero, because some processors write zeros faster than anything else.
  Vector value = Vector{} + 0x0123'4567'89AB'CDEF;
  for (std::size_t done = 0; done < smaller; done += line) {
    for (std::size_t i = 0; i < lines_read; ++i) {
      if (How == Method::PrefetchAndStream) __builtin_prefetch(src + ahead, 0, 2);
      for (std::size_t j = 0; j < vectors; ++j) value ^= *src++;
    }
    for (std::size_t i = 0; i < lines_written; ++i) {
      for (std::size_t j = 0; j < vectors; ++j, ++dst) {
        How == Method::VectorStores ? void(*dst = value) : stream(dst, value);
      }
    }
  }
}

void move(Method method, const Traffic& traffic) {
  if (method == Method::VectorStores) {
    move_lines<Method::VectorStores>(traffic);
  } else if (method == Method::StreamingStores) {
    move_lines<Method::StreamingStores>(traffic);
  } else if (method == Method::PrefetchAndStream) {
    move_lines<Method::PrefetchAndStream>(traffic);
  } else if (traffic.read == 0) {
    std::memset(traffic.dst, 1, traffic.written);
  } else {
    std::memcpy(traffic.dst, traffic.src, traffic.written);
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

}  // namespace

extern "C" {

/// The seconds for `threads` to read and write that many bytes, with nothing to coordinate. One
/// size is a multiple of the other; for `Method::Libc` they are equal, or nothing is read.
double time_traffic(std::int64_t repeats, Method method, std::size_t threads, std::byte* dst,
                    std::size_t written, const std::byte* src, std::size_t read) {
  const std::size_t smaller = read == 0 ? written : std::min(read, written);
  threads = std::clamp<std::size_t>(smaller / line, 1, threads);
  const std::size_t share = smaller / line / threads * line;
  const std::size_t dst_share = written / smaller * share;
  const std::size_t src_share = read / smaller * share;

  std::atomic<std::size_t> ready = 0;
  std::vector<double> seconds(threads);
  const auto take_part = [&](std::size_t i) {
    const Traffic traffic{dst + i * dst_share, dst_share, src + i * src_share, src_share};
    ++ready;
    while (ready < threads) std::this_thread::yield();
    seconds[i] = bench::time_calls(repeats, [&] { move(method, traffic); });
  };
  std::vector<std::thread> helpers;
  for (std::size_t i = 1; i < threads; ++i) helpers.emplace_back(take_part, i);
  take_part(0);
  for (std::thread& helper : helpers) helper.join();
  return std::ranges::max(seconds);
}

double time_allocation(std::int64_t repeats, std::size_t size) {
  return bench::time_calls(repeats, [size] {
    void* memory = std::malloc(size);
    if (memory == nullptr) throw std::bad_alloc();
    bench::touch_pages(memory, size);
    std::free(memory);
  });
}

}  // extern "C"
