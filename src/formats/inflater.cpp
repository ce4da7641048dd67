#include "formats/inflater.hpp"

#include <array>
#include <new>

#include <dlfcn.h>

#include "base/error.hpp"

namespace ferry::detail {

// NOLINTBEGIN(google-runtime-int): zlib's own types

/// The layout of `z_stream` in every zlib 1.x, declared here so that a build needs no header of
/// zlib. zlib checks its size at run time.
struct Inflater::Stream {
  const std::byte* input;
  unsigned input_size;
  unsigned long total_input;
  std::byte* output;
  unsigned output_size;
  unsigned long total_output;
  const char* message;
  std::array<void*, 4> state_and_allocator;
  int data_type;
  std::array<unsigned long, 2> checksum_and_reserved;
};

namespace {

struct Zlib {
  static constexpr int data_error = -3;
  static constexpr int memory_error = -4;
  static constexpr int raw_with_largest_window = -15;

  Zlib() {
#ifdef __APPLE__
    constexpr const char* name = "libz.1.dylib";
#else
    constexpr const char* name = "libz.so.1";
#endif
    void* const library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    const auto find = [library]<class Function>(Function*& function, const char* symbol) {
      return (function = reinterpret_cast<Function*>(dlsym(library, symbol))) != nullptr;
    };
    if (library && find(start, "inflateInit2_") && find(copy, "inflateCopy") &&
        find(inflate, "inflate") && find(end, "inflateEnd") && find(crc32, "crc32")) {
      return;
    }
    fail(ErrorCode::Unsupported, "it is compressed, and ", name, " does not open; install zlib");
  }

  int (*start)(Inflater::Stream*, int window_bits, const char* version, int stream_size);
  int (*copy)(Inflater::Stream* dst, Inflater::Stream* src);
  int (*inflate)(Inflater::Stream*, int flush);
  int (*end)(Inflater::Stream*);
  unsigned long (*crc32)(unsigned long crc, const std::byte* bytes, unsigned size);
};

// NOLINTEND(google-runtime-int)

const Zlib& zlib() {
  static const Zlib library;
  return library;
}

void check_started(int result) {
  if (result == Zlib::memory_error) throw std::bad_alloc();
  if (result != 0) {
    fail(ErrorCode::Unsupported, "the system's zlib refuses to start: error ", result);
  }
}

}  // namespace

Inflater::Inflater() : stream_(std::make_unique<Stream>()) {
  check_started(zlib().start(stream_.get(), Zlib::raw_with_largest_window, "1", sizeof(Stream)));
}

Inflater::Inflater(const Inflater& other)
    : stream_(std::make_unique<Stream>()),
      consumed_(other.consumed_),
      produced_(other.produced_),
      crc_(other.crc_) {
  check_started(zlib().copy(stream_.get(), other.stream_.get()));
}

Inflater::~Inflater() { zlib().end(stream_.get()); }

void Inflater::inflate(std::span<const std::byte>& input, std::span<std::byte>& output) {
  Stream& stream = *stream_;
  stream.input = input.data();
  stream.input_size = static_cast<unsigned>(input.size());
  stream.output = output.data();
  stream.output_size = static_cast<unsigned>(output.size());
  const int result = zlib().inflate(&stream, 0);
  if (result == Zlib::memory_error) throw std::bad_alloc();
  if (result == Zlib::data_error) {
    fail(ErrorCode::BadFormat, "its compressed bytes are damaged: ",
         stream.message ? stream.message : "no reason is given");
  }
  const auto made = static_cast<unsigned>(output.size() - stream.output_size);
  crc_ = static_cast<std::uint32_t>(zlib().crc32(crc_, output.data(), made));
  consumed_ += input.size() - stream.input_size;
  produced_ += made;
  input = input.last(stream.input_size);
  output = output.subspan(made);
}

}  // namespace ferry::detail
