#include "transfer/array_node.hpp"

#include <utility>

#include "runtime/internal.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/copy.hpp"
#include "transfer/operand.hpp"
#include "transfer/task.hpp"

namespace ferry::detail {

ArrayNode::ArrayNode(Shape shape, DType dtype, OpenDevice& device) noexcept
    : shape_(std::move(shape)), dtype_(dtype), device_(device) {}

// A recipe holds arrays, which hold recipes. The outermost destructor on a thread destroys them all
// in a loop, so that a long chain cannot overflow the stack.
ArrayNode::~ArrayNode() {
  static thread_local std::unique_ptr<Recipe>* backlog = nullptr;
  if (!recipe_) return;
  if (backlog) {
    recipe_->next_to_destroy = std::move(*backlog);
    *backlog = std::move(recipe_);
    return;
  }
  backlog = &recipe_;
  while (const std::unique_ptr<Recipe> recipe = std::move(recipe_)) {
    recipe_ = std::move(recipe->next_to_destroy);
  }
  backlog = nullptr;
}

Array ArrayNode::lazy(const Shape& shape, DType dtype, OpenDevice& device, Recipe recipe) {
  static_cast<void>(byte_size(shape, dtype));  // Throws now if the size is invalid.
  auto node = std::make_shared<ArrayNode>(shape, dtype, device);
  node->recipe_ = std::make_unique<Recipe>(std::move(recipe));
  return Internal::make<Array>(std::move(node), shape);
}

Array ArrayNode::submitted(const Shape& shape, DType dtype, std::shared_ptr<Storage> storage,
                           std::shared_ptr<Operation> writer) {
  auto node = std::make_shared<ArrayNode>(shape, dtype, storage->device());
  node->set_value(std::move(storage), std::move(writer));
  return Internal::make<Array>(std::move(node), shape);
}

std::optional<std::pair<Array, Layout>> ArrayNode::pending_rearrangement() const {
  const std::lock_guard lock(mutex_);
  const auto* layout = recipe_ ? std::get_if<Rearrangement>(&recipe_->method) : nullptr;
  if (layout == nullptr) return std::nullopt;
  return std::pair(recipe_->inputs.front(), *layout);
}

void ArrayNode::submit(const std::shared_ptr<ArrayNode>& node) {
  if (node->is_submitted()) return;
  std::vector<std::shared_ptr<ArrayNode>> needed{node};
  while (!needed.empty()) {
    const std::shared_ptr<ArrayNode> next = needed.back();
    if (next->submit_or_list_inputs(needed)) needed.pop_back();
  }
}

/// Submits the node and returns true, unless some inputs have not been submitted. Then it appends
/// those to `needed` and returns false.
bool ArrayNode::submit_or_list_inputs(std::vector<std::shared_ptr<ArrayNode>>& needed) {
  std::unique_lock lock(mutex_);
  if (!recipe_) return true;
  const std::size_t before = needed.size();
  for (auto input = recipe_->inputs.rbegin(); input != recipe_->inputs.rend(); ++input) {
    const std::shared_ptr<ArrayNode>& node = Internal::node(*input);
    if (!node->is_submitted()) needed.push_back(node);
  }
  if (needed.size() > before) return false;

  Timeline& timeline = Internal::timeline(recipe_->stream);
  auto storage = Storage::allocate(device_, byte_size(shape_, dtype_));
  const std::shared_ptr<Operation> writer = make_writer(view_of(storage, dtype_, shape_));
  // The inputs' writers are awaited explicitly, because an empty input has no bytes through which
  // the trackers could pass on its order and its failure.
  std::vector<std::shared_ptr<Operation>> awaited;
  for (const Array& input : recipe_->inputs) awaited.push_back(Internal::node(input)->writer());
  timeline.accept(writer, awaited);
  set_value(std::move(storage), writer);
  const std::unique_ptr<Recipe> used = std::move(recipe_);
  lock.unlock();
  timeline.start(writer);
  return true;
}

std::shared_ptr<Operation> ArrayNode::make_writer(const BufferView& output) const {
  const Timeline& timeline = Internal::timeline(recipe_->stream);
  std::vector<BufferView> inputs;
  for (const Array& input : recipe_->inputs) {
    inputs.push_back(view_of(Internal::node(input)->storage(), input.dtype(), input.shape()));
  }
  const auto& method = recipe_->method;
  if (const auto* value = std::get_if<Scalar>(&method)) {
    return make_fill("Array", output, *value, timeline);
  }
  if (const auto* layout = std::get_if<Rearrangement>(&method)) {
    return make_copy("Array", output, Internal::with_layout("Array", inputs[0], *layout), timeline);
  }
  if (const auto* producer = std::get_if<Producer>(&method)) {
    return make_task(
        inputs, {output}, [=, produce = *producer] { (*produce)(output, inputs); }, timeline);
  }
  const auto launch = [=, produce = std::get<KernelProducer>(method)](void* native_stream) {
    (*produce)(output, inputs, native_stream);
  };
  return make_launch(inputs, {output}, launch, timeline);
}

void ArrayNode::set_value(std::shared_ptr<Storage> storage,
                          std::shared_ptr<Operation> writer) noexcept {
  storage->freeze();
  storage_ = std::move(storage);
  writer_ = std::move(writer);
  submitted_.store(true, std::memory_order_release);
}

}  // namespace ferry::detail
