#pragma once

#include <memory>

#include <ferry/copy.hpp>

#include "runtime/operation.hpp"

namespace ferry::detail {

/// These two check their arguments and return a planned operation to submit to `timeline`. The
/// timeline may be on any device.
std::shared_ptr<Operation> make_copy(const char* operation, const BufferView& dst,
                                     const BufferView& src, const Timeline& timeline);
std::shared_ptr<Operation> make_fill(const char* operation, const BufferView& dst,
                                     const Scalar& value, const Timeline& timeline);

/// Does what `ferry::copy` does, and names `operation` in its errors.
Event submit_copy(const char* operation, const BufferView& dst, const BufferView& src,
                  const Stream& stream);

/// Submits an operation after `awaited`, blocks until it is complete, and throws its error. The
/// operation runs on this thread if it has nothing to wait for.
void run_now(Timeline& timeline, const std::shared_ptr<Operation>& operation,
             std::span<const std::shared_ptr<Operation>> awaited = {});

/// A blocking copy and fill. They use a private stream, and run on this thread if they have nothing
/// to wait for.
void copy_now(const char* operation, const BufferView& dst, const BufferView& src);
void fill_now(const char* operation, const BufferView& dst, const Scalar& value);

}  // namespace ferry::detail
