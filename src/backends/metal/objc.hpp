#pragma once

#include <atomic>
#include <type_traits>
#include <utility>

/// The Objective-C runtime's C interface, which is all that it takes to call Metal.
namespace ferry::objc {

using Id = void*;
using Selector = const void*;

/// Finds the runtime among the dependencies of a library from `dlopen`. Nothing else here works
/// until it has returned. Throws `NoDevice`.
void load(void* library);

[[nodiscard]] Id find_class(const char* name) noexcept;

/// Releases the objects that were autoreleased during its lifetime. Any message may autorelease,
/// and the library's threads have no pool of their own, so each entry point of the back end opens
/// one.
class AutoreleasePool {
 public:
  AutoreleasePool() noexcept;
  AutoreleasePool(const AutoreleasePool&) = delete;
  AutoreleasePool& operator=(const AutoreleasePool&) = delete;
  ~AutoreleasePool();

 private:
  void* token_;
};

/// Owns one reference to an object, or to none. It may be dropped on any thread, with no pool.
class Ref {
 public:
  Ref() noexcept = default;
  /// Takes over a reference that the caller owns.
  explicit Ref(Id owned) noexcept : object_(owned) {}
  [[nodiscard]] static Ref retain(Id unowned) noexcept;

  Ref(Ref&& other) noexcept : object_(other.detach()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref();

  operator Id() const& noexcept { return object_; }
  operator Id() const&& = delete;

  /// Hands the reference to the caller.
  [[nodiscard]] Id detach() noexcept { return std::exchange(object_, nullptr); }

 private:
  Id object_ = nullptr;
};

/// The name of a method, which is registered with the runtime on first use.
class MessageName {
 public:
  constexpr explicit MessageName(const char* name) noexcept : name_(name) {}

  [[nodiscard]] Selector selector() const noexcept;

 protected:
  using Function = void (*)();
  [[nodiscard]] static Function msg_send() noexcept;

 private:
  const char* name_;
  mutable std::atomic<Selector> selector_ = nullptr;
};

template <class Signature>
class Message;

/// Calls a method through `objc_msgSend`, cast to the method's exact signature as arm64 requires.
/// `Result` is `Ref` for methods that return ownership: those whose names start with new, alloc or
/// copy.
template <class Result, class... Args>
class Message<Result(Args...)> : public MessageName {
 public:
  using MessageName::MessageName;

  Result operator()(Id receiver, Args... args) const noexcept {
    using Returned = std::conditional_t<std::is_same_v<Result, Ref>, Id, Result>;
    const auto send = reinterpret_cast<Returned (*)(Id, Selector, Args...)>(msg_send());
    return static_cast<Result>(send(receiver, selector(), args...));
  }
};

/// Whether the object has that method. A null one has none.
[[nodiscard]] bool responds_to(Id object, const MessageName& message) noexcept;

}  // namespace ferry::objc
