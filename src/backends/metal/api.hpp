#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "backends/metal/objc.hpp"

/// What the back end uses of Foundation and Metal, all of which macOS 10.15 has. Each group of
/// messages is one class or protocol. `NSUInteger` is `std::size_t`.
namespace ferry::metal {

using objc::AutoreleasePool;
using objc::Id;
using objc::Message;
using objc::Ref;

namespace ns {

struct Range {
  std::size_t location;
  std::size_t length;
};

// NSString
inline const Message<Id(const char*)> string_with_utf8{"stringWithUTF8String:"};
inline const Message<const char*()> utf8{"UTF8String"};

// NSArray
inline const Message<std::size_t()> count{"count"};
inline const Message<Id(std::size_t)> object_at{"objectAtIndex:"};

// NSError
inline const Message<std::ptrdiff_t()> code{"code"};
inline const Message<Id()> localized_description{"localizedDescription"};

/// Returns the text as an autoreleased `NSString`.
inline Id string(const char* text) { return string_with_utf8(objc::find_class("NSString"), text); }

/// Returns the text of an `NSString`, which may be null.
inline std::string text(Id string) {
  const char* characters = utf8(string);
  return characters ? characters : "(no description)";
}

}  // namespace ns

namespace mtl {

struct Size {
  std::size_t width;
  std::size_t height = 1;
  std::size_t depth = 1;
};

// NOLINTBEGIN(performance-enum-size): Metal decides their size.
enum class StorageMode : std::size_t { Shared, Managed, Private };
enum class Status : std::size_t { NotEnqueued, Enqueued, Committed, Scheduled, Completed, Error };
enum class Fault : std::ptrdiff_t { AccessRevoked = 4, OutOfMemory = 8, DeviceRemoved = 11 };
enum class ResourceOptions : std::size_t { SharedUntracked = 0x100, PrivateUntracked = 0x120 };
// NOLINTEND(performance-enum-size)

// MTLDevice
inline const Message<Id()> name{"name"};
inline const Message<std::uint64_t()> registry_id{"registryID"};
inline const Message<bool()> has_unified_memory{"hasUnifiedMemory"};
inline const Message<std::uint64_t()> working_set_size{"recommendedMaxWorkingSetSize"};
inline const Message<std::size_t()> max_buffer_length{"maxBufferLength"};
inline const Message<Ref(std::size_t, ResourceOptions)> new_buffer{"newBufferWithLength:options:"};
inline const Message<Ref()> new_command_queue{"newCommandQueue"};
inline const Message<Ref()> new_fence{"newFence"};
inline const Message<Ref()> new_shared_event{"newSharedEvent"};
inline const Message<Ref(Id, Id, Id*)> new_library{"newLibraryWithSource:options:error:"};
inline const Message<Ref(Id, Id*)> new_pipeline{"newComputePipelineStateWithFunction:error:"};

// MTLBuffer and MTLCommandQueue
inline const Message<Id()> device{"device"};

// MTLBuffer
inline const Message<void*()> contents{"contents"};
inline const Message<std::size_t()> length{"length"};
inline const Message<StorageMode()> storage_mode{"storageMode"};

// MTLCommandQueue
inline const Message<Id()> command_buffer{"commandBuffer"};

// MTLCommandBuffer
inline const Message<Id()> blit_encoder{"blitCommandEncoder"};
inline const Message<Id()> compute_encoder{"computeCommandEncoder"};
inline const Message<void(Id, std::uint64_t)> encode_signal{"encodeSignalEvent:value:"};
inline const Message<void(Id, std::uint64_t)> encode_wait{"encodeWaitForEvent:value:"};
inline const Message<void()> commit{"commit"};
inline const Message<void()> wait_until_completed{"waitUntilCompleted"};
inline const Message<Status()> status{"status"};
inline const Message<Id()> error{"error"};
inline const Message<double()> gpu_start_time{"GPUStartTime"};
inline const Message<double()> gpu_end_time{"GPUEndTime"};

// MTLBlitCommandEncoder and MTLComputeCommandEncoder
inline const Message<void(Id)> wait_for_fence{"waitForFence:"};
inline const Message<void(Id)> update_fence{"updateFence:"};
inline const Message<void()> end_encoding{"endEncoding"};

// MTLBlitCommandEncoder
inline const Message<void(Id, std::size_t, Id, std::size_t, std::size_t)> copy_from_buffer{
    "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:"};
inline const Message<void(Id, ns::Range, std::uint8_t)> fill_buffer{"fillBuffer:range:value:"};

// MTLComputeCommandEncoder
inline const Message<void(Id)> set_pipeline{"setComputePipelineState:"};
inline const Message<void(Id, std::size_t, std::size_t)> set_buffer{"setBuffer:offset:atIndex:"};
inline const Message<void(const void*, std::size_t, std::size_t)> set_bytes{
    "setBytes:length:atIndex:"};
inline const Message<void(Size, Size)> dispatch{"dispatchThreadgroups:threadsPerThreadgroup:"};

// MTLLibrary
inline const Message<Ref(Id)> new_function{"newFunctionWithName:"};

// MTLComputePipelineState
inline const Message<std::size_t()> max_threads{"maxTotalThreadsPerThreadgroup"};

// MTLSharedEvent
inline const Message<std::uint64_t()> signaled_value{"signaledValue"};
inline const Message<void(std::uint64_t)> set_signaled_value{"setSignaledValue:"};

}  // namespace mtl
}  // namespace ferry::metal
