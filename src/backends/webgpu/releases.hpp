#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <wgpu.h>

/// How the releases of wgpu-native differ in what the back end uses. It builds with the headers of
/// any of them and runs on any, so nothing that differs may be taken from the headers.
namespace ferry::webgpu {

struct Release {
  std::uint32_t version;              ///< A byte each for the major, minor and patch numbers.
  std::uint32_t instance_extras;      ///< `WGPUSType_InstanceExtras`
  std::uint32_t timestamp_query;      ///< `WGPUFeatureName_TimestampQuery`
  bool timestamp_writes_are_chained;  ///< They start with a `nextInChain`.
  bool work_done_has_message;         ///< Its callback takes one after the status.
};

/// The C interface changes even between patch releases, so no other is accepted.
inline constexpr std::array releases{Release{0x1B'00'04, 0x3'0006, 3, false, false},
                                     Release{0x1D'00'01, 0x3'0004, 9, true, true}};

/// A struct that has more fields at its end in some release. They are zero, which is the default.
template <class Struct>
struct Padded : Struct {
  std::array<std::byte, 64> later_fields{};
};

}  // namespace ferry::webgpu
