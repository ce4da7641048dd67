// `version`, and `to_string` for the plain public values.

#include <array>

#include <ferry/buffer_descriptor.hpp>
#include <ferry/buffer_usage.hpp>
#include <ferry/memory_location.hpp>
#include <ferry/version.hpp>

#include "base/text.hpp"

namespace ferry {

using detail::concat;
using detail::name_of;

std::string_view version() noexcept { return FERRY_VERSION; }

std::string to_string(MemoryLocation location) {
  return name_of(location, {"Device", "Host", "Unified", "HostCached", "DeviceHost"});
}

std::string to_string(HostTransferStorageKind kind) {
  return name_of(kind, {"Cpu", "MetalShared", "CudaPinned", "CudaManaged"});
}

std::string to_string(HostTransferPolicy policy) {
  return name_of(policy, {"Transfer", "Managed"});
}

std::string to_string(BufferUsage usage) {
  constexpr std::array names{"Read",  "Write",   "Storage", "Uniform", "Vertex",
                             "Index", "CopySrc", "CopyDst", "MapRead", "MapWrite"};
  std::string text;
  for (std::size_t bit = 0; bit < 32; ++bit) {
    if (!usage.contains(BufferUsage(1U << bit))) continue;
    if (!text.empty()) text += '|';
    text += bit < names.size() ? names[bit] : concat("bit ", bit);
  }
  return text.empty() ? "None" : text;
}

std::string to_string(const BufferDescriptor& descriptor) {
  std::string text = concat("BufferDescriptor(", descriptor.size, " bytes, ", descriptor.usage,
                            ", ", descriptor.location);
  if (descriptor.dtype) text += concat(", ", *descriptor.dtype);
  if (descriptor.shape) text += concat(", ", *descriptor.shape);
  if (descriptor.alignment) text += concat(", aligned to ", *descriptor.alignment);
  if (descriptor.initial_data) text += concat(", ", descriptor.initial_data->size(), " given");
  if (descriptor.zero_init) text += ", zeroed";
  return text + ')';
}

}  // namespace ferry
