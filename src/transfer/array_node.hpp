#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include <ferry/array.hpp>

#include "runtime/operation.hpp"

namespace ferry::detail {

/// The value behind an `Array` and its reshapes. It starts as a recipe. Submitting replaces the
/// recipe with memory and the one operation that writes that memory.
class ArrayNode {
 public:
  /// A recipe that copies its only input, read through this layout.
  using Rearrangement = Layout;
  /// The recipe shares its function with the operation, so that a submission that throws does not
  /// lose it.
  using Producer = std::shared_ptr<Array::Producer>;
  using KernelProducer = std::shared_ptr<Array::KernelProducer>;

  struct Recipe {
    Stream stream;
    std::vector<Array> inputs;
    std::variant<Scalar, Rearrangement, Producer, KernelProducer> method;
    std::unique_ptr<Recipe> next_to_destroy;
  };

  /// Returns an array that `recipe` will compute on `device`.
  static Array lazy(const Shape& shape, DType dtype, OpenDevice& device, Recipe recipe);
  /// Returns an array whose `writer` has already been submitted. Freezes `storage`.
  static Array submitted(const Shape& shape, DType dtype, std::shared_ptr<Storage> storage,
                         std::shared_ptr<Operation> writer);

  /// Use `lazy` or `submitted` instead.
  ArrayNode(Shape shape, DType dtype, OpenDevice& device) noexcept;
  ArrayNode(const ArrayNode&) = delete;
  ArrayNode& operator=(const ArrayNode&) = delete;
  ~ArrayNode();

  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] OpenDevice& device() const noexcept { return device_; }

  /// Returns the input and layout, if the node is a rearrangement that has not been submitted.
  [[nodiscard]] std::optional<std::pair<Array, Layout>> pending_rearrangement() const;

  /// Submits the work for `node` and for the nodes that it depends on, unless that has been done.
  static void submit(const std::shared_ptr<ArrayNode>& node);

  [[nodiscard]] bool is_submitted() const noexcept {
    return submitted_.load(std::memory_order_acquire);
  }
  /// These two are valid only once the node is submitted.
  [[nodiscard]] const std::shared_ptr<Storage>& storage() const noexcept { return storage_; }
  [[nodiscard]] const std::shared_ptr<Operation>& writer() const noexcept { return writer_; }

 private:
  bool submit_or_list_inputs(std::vector<std::shared_ptr<ArrayNode>>& needed);
  std::shared_ptr<Operation> make_writer(const BufferView& output) const;
  void set_value(std::shared_ptr<Storage> storage, std::shared_ptr<Operation> writer) noexcept;

  const Shape shape_;
  const DType dtype_;
  OpenDevice& device_;

  /// Guards `recipe_`, and the members after it until `submitted_` is set.
  mutable std::mutex mutex_;
  std::unique_ptr<Recipe> recipe_;
  std::shared_ptr<Storage> storage_;
  std::shared_ptr<Operation> writer_;
  std::atomic<bool> submitted_ = false;
};

}  // namespace ferry::detail
