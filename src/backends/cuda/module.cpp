#include "backends/cuda/module.hpp"

namespace ferry::cuda {

Module::~Module() {
  if (module_) context_.clean_up([this] { context_.api().module_unload.succeeds(module_); });
}

CUfunction Module::function() const noexcept {
  const std::lock_guard lock(mutex_);
  // A lack of memory or of a context may pass. Any other failure would only be repeated, and
  // slowly.
  const bool is_worth_trying = !failure_ || failure_->code() == ErrorCode::OutOfMemory ||
                               failure_->code() == ErrorCode::NoDevice;
  if (!function_ && is_worth_trying) failure_ = detail::attempt([this] { load(); });
  return function_;
}

void Module::check_loaded() const {
  if (function()) return;
  const std::lock_guard lock(mutex_);
  detail::throw_if(failure_);
}

void Module::load() const {
  const Context::Scope scope(context_);
  CUmodule module = module_;
  if (!module) context_.api().module_load(&module, ptx_);
  module_ = module;
  CUfunction function = nullptr;
  context_.api().module_function(&function, module, entry_);
  function_ = function;
}

}  // namespace ferry::cuda
