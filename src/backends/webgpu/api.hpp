#pragma once

#include <memory>
#include <string_view>
#include <type_traits>

#include <wgpu.h>

#include "backends/webgpu/library.hpp"

namespace ferry::webgpu {

// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a declarator.
#define FERRY_FUNCTION(member, name) \
  const decltype(&(name)) member = library.function<decltype(&(name))>(#name)
// NOLINTEND(bugprone-macro-parentheses)

/// The functions of wgpu-native that the back end calls. Making one opens the library.
struct Api {
  const Library library;
  const Release& release = library.release();

  FERRY_FUNCTION(create_instance, wgpuCreateInstance);
  FERRY_FUNCTION(instance_release, wgpuInstanceRelease);
  FERRY_FUNCTION(enumerate_adapters, wgpuInstanceEnumerateAdapters);
  FERRY_FUNCTION(adapter_info, wgpuAdapterGetInfo);
  void (*const adapter_info_free)(Padded<WGPUAdapterInfo>) =
      library.function<void (*)(Padded<WGPUAdapterInfo>)>("wgpuAdapterInfoFreeMembers");
  FERRY_FUNCTION(adapter_limits, wgpuAdapterGetLimits);
  FERRY_FUNCTION(adapter_has_feature, wgpuAdapterHasFeature);
  FERRY_FUNCTION(request_device, wgpuAdapterRequestDevice);

  FERRY_FUNCTION(device_limits, wgpuDeviceGetLimits);
  FERRY_FUNCTION(device_has_feature, wgpuDeviceHasFeature);
  FERRY_FUNCTION(device_queue, wgpuDeviceGetQueue);
  FERRY_FUNCTION(device_retain, wgpuDeviceAddRef);
  FERRY_FUNCTION(device_release, wgpuDeviceRelease);
  FERRY_FUNCTION(poll, wgpuDevicePoll);
  FERRY_FUNCTION(push_error_scope, wgpuDevicePushErrorScope);
  FERRY_FUNCTION(pop_error_scope, wgpuDevicePopErrorScope);

  FERRY_FUNCTION(submit, wgpuQueueSubmit);
  FERRY_FUNCTION(write_buffer, wgpuQueueWriteBuffer);
  FERRY_FUNCTION(on_work_done, wgpuQueueOnSubmittedWorkDone);
  FERRY_FUNCTION(timestamp_period, wgpuQueueGetTimestampPeriod);
  FERRY_FUNCTION(queue_release, wgpuQueueRelease);

  FERRY_FUNCTION(buffer_create, wgpuDeviceCreateBuffer);
  FERRY_FUNCTION(buffer_release, wgpuBufferRelease);
  FERRY_FUNCTION(buffer_size, wgpuBufferGetSize);
  FERRY_FUNCTION(buffer_usage, wgpuBufferGetUsage);
  FERRY_FUNCTION(map, wgpuBufferMapAsync);
  FERRY_FUNCTION(mapped_range, wgpuBufferGetMappedRange);
  FERRY_FUNCTION(unmap, wgpuBufferUnmap);

  FERRY_FUNCTION(encoder_create, wgpuDeviceCreateCommandEncoder);
  FERRY_FUNCTION(encoder_release, wgpuCommandEncoderRelease);
  FERRY_FUNCTION(copy, wgpuCommandEncoderCopyBufferToBuffer);
  FERRY_FUNCTION(clear, wgpuCommandEncoderClearBuffer);
  FERRY_FUNCTION(finish, wgpuCommandEncoderFinish);
  FERRY_FUNCTION(commands_release, wgpuCommandBufferRelease);

  FERRY_FUNCTION(module_create, wgpuDeviceCreateShaderModule);
  FERRY_FUNCTION(module_release, wgpuShaderModuleRelease);
  FERRY_FUNCTION(pipeline_create, wgpuDeviceCreateComputePipeline);
  FERRY_FUNCTION(pipeline_release, wgpuComputePipelineRelease);
  FERRY_FUNCTION(pipeline_layout, wgpuComputePipelineGetBindGroupLayout);
  FERRY_FUNCTION(layout_release, wgpuBindGroupLayoutRelease);
  FERRY_FUNCTION(bind_group_create, wgpuDeviceCreateBindGroup);
  FERRY_FUNCTION(bind_group_release, wgpuBindGroupRelease);

  FERRY_FUNCTION(pass_begin, wgpuCommandEncoderBeginComputePass);
  FERRY_FUNCTION(set_pipeline, wgpuComputePassEncoderSetPipeline);
  FERRY_FUNCTION(set_bind_group, wgpuComputePassEncoderSetBindGroup);
  FERRY_FUNCTION(dispatch, wgpuComputePassEncoderDispatchWorkgroups);
  FERRY_FUNCTION(pass_end, wgpuComputePassEncoderEnd);
  FERRY_FUNCTION(pass_release, wgpuComputePassEncoderRelease);

  FERRY_FUNCTION(query_set_create, wgpuDeviceCreateQuerySet);
  FERRY_FUNCTION(query_set_release, wgpuQuerySetRelease);
  FERRY_FUNCTION(resolve_queries, wgpuCommandEncoderResolveQuerySet);
};

#undef FERRY_FUNCTION

/// One reference to an object of wgpu, with the function that releases it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

template <class Handle>
Owned<Handle> own(Handle handle, void (*release)(Handle)) noexcept {
  return {handle, release};
}

inline std::string_view text_of(WGPUStringView text) noexcept {
  if (text.data == nullptr) return {};
  return text.length == WGPU_STRLEN ? text.data : std::string_view(text.data, text.length);
}

}  // namespace ferry::webgpu
