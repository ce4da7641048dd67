#pragma once

#include <ferry/conformance.hpp>

#include "backends/metal/api.hpp"

/// What a program with Metal code of its own would do. It works on a real GPU and on the stand-in.
namespace ferry::metal::application {

inline const Message<Id()> command_queue{"commandQueue"};

/// Holds up the rest of a command buffer, by a wait for an event, until the guard is dropped.
conformance::Guard encode_stall(Id command_buffer);

/// Commits a command buffer that waits until the guard is dropped. Later command buffers may run,
/// but cannot complete.
conformance::Guard stall(Id queue);

/// Adds a blit pass that fills whole words.
void encode_fill(Id command_buffer, Id buffer, ns::Range range, std::uint8_t value);

/// The suite's subject for a device, with the controls that Metal itself offers.
conformance::Subject subject(std::string name, const std::function<Device()>& device);

}  // namespace ferry::metal::application
