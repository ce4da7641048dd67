#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "metal_double/control.hpp"

/// Objects, messages, reference counts and autorelease pools.
namespace ferry::metal_double {

/// Aborts with the message `breach` unless `holds` is true.
void require(bool holds, std::string_view breach);

/// Guards the whole stand-in. Every method runs under it.
std::mutex& global_lock();

Counts& running_counts();

using Selector = const char*;
using Implementation = void (*)();
using Methods = std::map<std::string_view, Implementation>;

/// A reference-counted Objective-C object. Its memory is kept after its last release, so that any
/// later use is caught.
class Object {
 public:
  Object();
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  [[nodiscard]] virtual const Methods& methods() const = 0;
  [[nodiscard]] bool is_alive() const noexcept { return references_ > 0; }

  Object* retain();
  void release();
  Object* autorelease();
  bool responds_to(Selector selector);

 protected:
  /// Keeps another object alive for as long as this one.
  template <class T>
  T& hold(T& other) {
    held_.push_back(other.retain());
    return other;
  }
  virtual void dealloc() {}

 private:
  int references_ = 1;
  std::vector<Object*> held_;
};

/// Casts a method's argument to `T`. Aborts if it is null, deallocated or of another class.
template <class T>
T& as(Object* object) {
  require(object != nullptr && object->is_alive(), "an argument is null or deallocated");
  T* const typed = dynamic_cast<T*>(object);
  require(typed != nullptr, "an argument is of the wrong class");
  return *typed;
}

template <auto Method>
struct Thunk;

template <class Class, class Result, class... Args, Result (Class::*Method)(Args...)>
struct Thunk<Method> {
  static Result call(Object* self, Selector /*selector*/, Args... args) {
    const std::lock_guard lock(global_lock());
    return (static_cast<Class*>(self)->*Method)(args...);
  }
};

template <class Class, class Value, Value Class::* Property>
  requires std::is_object_v<Value>
struct Thunk<Property> {
  static std::remove_const_t<Value> call(Object* self, Selector /*selector*/) {
    const std::lock_guard lock(global_lock());
    return static_cast<Class*>(self)->*Property;
  }
};

/// Returns the implementation of a message, from a member function or as the getter of a data
/// member.
template <auto Member>
Implementation method() {
  return reinterpret_cast<Implementation>(&Thunk<Member>::call);
}

/// Stores a method table so that it stays valid while the process exits.
const Methods& method_table(Methods methods);

/// These two functions return autoreleased objects.
Object* make_string(std::string text);
Object* make_error(std::ptrdiff_t code, std::string description);

/// Returns an array that the caller must release.
Object* new_array(const std::vector<Object*>& elements);

const std::string& text_of(Object* string);

}  // namespace ferry::metal_double
