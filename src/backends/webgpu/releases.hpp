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
  bool timestamp_writes_are_chained;  ///< Timestamp writes start with a `nextInChain`.
  bool work_done_has_message;         ///< The work-done callback takes a message after the status.
};

/// The C interface changes even between patch releases, so no other is accepted.
inline constexpr std::array releases{Release{0x1B'00'04, 0x3'0006, 3, false, false},
                                     Release{0x1D'00'01, 0x3'0004, 9, true, true}};

/// Pads a struct that has more fields at its end in some release. The extra fields are zero, which
/// is their default.
template <class Struct>
struct Padded : Struct {
  std::array<std::byte, 64> later_fields{};
};

}  // namespace ferry::webgpu
