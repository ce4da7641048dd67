#include "encodings/ggml_library.hpp"

#include <atomic>
#include <cstdlib>
#include <string>

#include <dlfcn.h>

#include "base/error.hpp"

namespace ferry::encodings {
namespace {

using detail::GgufType;

template <class... Pieces>
[[noreturn]] void refuse_type(const GgufType& type, const Pieces&... reason) {
  detail::fail(ErrorCode::Unsupported, type.name, " is decoded by ggml's own library, but ",
               reason..., "; install llama.cpp, or set FERRY_GGML_LIBRARY to its libggml-base");
}

/// The library is never closed, since pointers to its functions are kept.
void* open_ggml(const GgufType& type) {
  const auto open = [](const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); };
  if (const char* named = std::getenv("FERRY_GGML_LIBRARY"); named != nullptr && *named != '\0') {
    if (void* library = open(named)) return library;
    refuse_type(type, "that does not open (", printable(dlerror()), ')');
  }
#ifdef __APPLE__
  constexpr std::array names{"libggml-base.dylib", "/opt/homebrew/lib/libggml-base.dylib"};
#else
  constexpr std::array names{"libggml-base.so.0", "libggml-base.so"};
#endif
  for (const char* name : names) {
    if (void* library = open(name)) return library;
  }
  refuse_type(type, "libggml-base was not found");
}

BlockDecoder find_in_ggml(const GgufType& type) {
  void* const library = open_ggml(type);
  const std::string name = "dequantize_row_" + detail::trimmed_lower_case(type.name);
  const auto decoder = reinterpret_cast<BlockDecoder>(dlsym(library, name.c_str()));
  const auto size_of = reinterpret_cast<std::size_t (*)(int)>(dlsym(library, "ggml_type_size"));
  if (decoder == nullptr || size_of == nullptr) refuse_type(type, "the one found lacks ", name);
  if (const std::size_t size = size_of(static_cast<int>(type.id)); size != type.block_bytes) {
    refuse_type(type, "the one found has blocks of ", size, " bytes, not ", type.block_bytes);
  }
  return decoder;
}

}  // namespace

BlockDecoder block_decoder(const GgufType& type) {
  if (const BlockDecoder own = host_decoders().blocks[type.id]) return own;
  static std::array<std::atomic<BlockDecoder>, detail::gguf_types.back().id + 1> found;
  if (found[type.id] == nullptr) found[type.id] = find_in_ggml(type);
  return found[type.id];
}

}  // namespace ferry::encodings
