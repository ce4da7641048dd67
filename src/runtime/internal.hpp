#pragma once

#include <memory>
#include <utility>

#include <ferry/array.hpp>
#include <ferry/stream.hpp>

#include "base/error.hpp"

namespace ferry {
class Checkpoint;
}  // namespace ferry

namespace ferry::detail {

/// Constructs the public handles and gives access to their private state. Access to a handle that
/// was moved from throws `InvalidState`.
struct Internal {
  template <class Handle, class... Args>
  static Handle make(Args&&... args) {
    return Handle(std::forward<Args>(args)...);
  }

  static DriverEntry& entry(const Device& device) noexcept { return *device.entry_; }

  static Timeline& timeline(const Stream& stream) { return alive(stream.timeline_, "Stream"); }

  static const std::shared_ptr<Operation>& operation(const Event& event) {
    alive(event.operation_, "Event");
    return event.operation_;
  }

  static const std::shared_ptr<Storage>& storage(const Buffer& buffer) {
    alive(buffer.storage_, "Buffer");
    return buffer.storage_;
  }
  static const std::shared_ptr<Storage>& storage(const BufferView& view) {
    return storage(view.buffer());
  }

  /// Returns null if the view has no shape.
  static const Layout* layout(const BufferView& view) noexcept {
    return view.layout_ ? &*view.layout_ : nullptr;
  }
  /// Returns `view` with another layout, whose origin counts from `view.offset()`.
  static BufferView with_layout(const char* operation, const BufferView& view, Layout layout) {
    return view.with_layout(operation, std::move(layout));
  }

  static const std::shared_ptr<const Catalog>& catalog(const Checkpoint& checkpoint);

  static const std::shared_ptr<ArrayNode>& node(const Array& array) {
    alive(array.node_, "Array");
    return array.node_;
  }
};

/// Prints a handle as "Type(contents)", or as "Type(moved from)" if `contents` throws an `Error`.
template <class Contents>
std::string describe(const char* type, Contents contents) {
  try {
    return concat(type, '(', contents(), ')');
  } catch (const Error&) {
    return concat(type, "(moved from)");
  }
}

}  // namespace ferry::detail
