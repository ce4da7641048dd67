#pragma once

// Includes the whole interface, apart from the headers for back ends: <ferry/backend.hpp>,
// <ferry/conformance.hpp> and <ferry/webgpu.hpp>.

#include <algorithm>  // So that a program can fill and copy the spans that it is given.

#include <ferry/array.hpp>
#include <ferry/block_cache.hpp>
#include <ferry/buffer.hpp>
#include <ferry/buffer_descriptor.hpp>
#include <ferry/buffer_handle.hpp>
#include <ferry/buffer_usage.hpp>
#include <ferry/buffer_view.hpp>
#include <ferry/checkpoint.hpp>
#include <ferry/convert.hpp>
#include <ferry/copy.hpp>
#include <ferry/device.hpp>
#include <ferry/diff.hpp>
#include <ferry/dtype.hpp>
#include <ferry/error.hpp>
#include <ferry/event.hpp>
#include <ferry/host_transfer.hpp>
#include <ferry/list.hpp>
#include <ferry/load_options.hpp>
#include <ferry/mapped_file.hpp>
#include <ferry/memory.hpp>
#include <ferry/memory_location.hpp>
#include <ferry/named_views.hpp>
#include <ferry/pager.hpp>
#include <ferry/parse.hpp>
#include <ferry/pending.hpp>
#include <ferry/pin.hpp>
#include <ferry/save.hpp>
#include <ferry/scalar.hpp>
#include <ferry/shape.hpp>
#include <ferry/source.hpp>
#include <ferry/stop_token.hpp>
#include <ferry/stream.hpp>
#include <ferry/text.hpp>
#include <ferry/timed_evaluation.hpp>
#include <ferry/trace.hpp>
#include <ferry/typed_buffer.hpp>
#include <ferry/version.hpp>
