// A minimal back end. It only allocates memory, and copies bytes to, from and within the device by
// blocking calls. The library adds streams, events, pools, fills, layouts, casts and loading.

#include "disk_device.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <system_error>

#include <unistd.h>

#include <ferry/backend.hpp>

namespace example {
namespace {

using ferry::BufferHandle;
using ferry::Error;
using ferry::ErrorCode;
using ferry::backend::Allocation;
using ferry::backend::Region;

constexpr std::size_t capacity = std::size_t{16} << 30U;
constexpr std::size_t largest_step = std::size_t{1} << 20U;

/// An error that a queue throws fails the work's event, and all the work that depends on it.
[[noreturn]] void fail(ErrorCode code, int error) {
  throw Error(code, "disk: " + std::generic_category().message(error));
}

/// Calls `pread` or `pwrite` until all the bytes have moved.
template <class Call, class Byte>
void move_bytes(Call call, Region region, std::span<Byte> bytes) {
  // The handle may be one that the user adopted, which can start within its file.
  const BufferHandle& handle = region.allocation->handle;
  const int file = fileno(&handle.get<std::FILE>());
  auto position = static_cast<off_t>(handle.offset() + region.offset);
  while (!bytes.empty()) {
    const ssize_t moved = call(file, bytes.data(), std::min(bytes.size(), largest_step), position);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) fail(ErrorCode::Io, moved < 0 ? errno : EIO);
    position += moved;
    bytes = bytes.subspan(static_cast<std::size_t>(moved));
  }
}

/// The library makes these calls from threads of its own, so a stream is still asynchronous.
class DiskQueue final : public ferry::backend::Queue {
 public:
  void upload(Region dst, const std::byte* src, std::size_t size) override {
    move_bytes(pwrite, dst, std::span(src, size));
  }
  void download(std::byte* dst, Region src, std::size_t size) override {
    move_bytes(pread, src, std::span(dst, size));
  }
  void copy(Region dst, Region src, std::size_t size) override {
    std::vector<std::byte> piece(std::min(size, largest_step));
    for (; size > 0; size -= piece.size()) {
      piece.resize(std::min(size, piece.size()));
      download(piece.data(), src, piece.size());
      upload(dst, piece.data(), piece.size());
      src = src + std::ssize(piece);
      dst = dst + std::ssize(piece);
    }
  }
};

class DiskBackend final : public ferry::backend::Backend {
 public:
  ferry::backend::Description describe() const override {
    return {.info = {.description = "temporary files",
                     .hardware = false,  // So `Device::best` never picks it.
                     .total_memory = capacity,
                     .max_allocation = capacity}};
  }

  Allocation allocate(std::size_t size, ferry::MemoryLocation /*location*/) override {
    std::FILE* const opened = std::tmpfile();
    if (opened == nullptr) fail(ErrorCode::OutOfMemory, errno);
    std::shared_ptr<std::FILE> file(opened, [](std::FILE* unused) { std::fclose(unused); });
    if (ftruncate(fileno(opened), static_cast<off_t>(size)) != 0) {
      fail(ErrorCode::OutOfMemory, errno);
    }
    return {BufferHandle::generic(std::move(file), size)};
  }
  /// A generic handle owns its object, so the file is closed with the last handle.
  void free(const Allocation& /*allocation*/) noexcept override {}

  std::unique_ptr<ferry::backend::Queue> make_queue() override {
    return std::make_unique<DiskQueue>();
  }
};

class DiskDriver final : public ferry::backend::Driver {
 public:
  int device_count() override { return 1; }
  std::unique_ptr<ferry::backend::Backend> open(int /*index*/) override {
    return std::make_unique<DiskBackend>();
  }
};

}  // namespace

ferry::Device disk_device() {
  static std::once_flag once;
  std::call_once(once,
                 [] { ferry::backend::register_driver("disk", std::make_unique<DiskDriver>()); });
  return ferry::Device::parse("disk");
}

}  // namespace example
