#include "metal_double/runtime.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <span>

#include <dlfcn.h>

namespace ferry::metal_double {
namespace {

struct Pool {
  Pool* outer;
  std::vector<Object*> objects;
};

thread_local Pool* innermost_pool = nullptr;

struct Globals {
  std::mutex lock;
  Counts counts;
  std::vector<Object*> every_object;
  std::set<std::string, std::less<>> selectors;
};

Globals& globals() {
  static auto* const all = new Globals;
  return *all;
}

Implementation find_method(const Object& object, Selector selector) {
  static const Methods& inherited =
      method_table({{"retain", method<&Object::retain>()},
                    {"release", method<&Object::release>()},
                    {"respondsToSelector:", method<&Object::responds_to>()}});
  for (const Methods* methods : {&object.methods(), &inherited}) {
    if (const auto found = methods->find(selector); found != methods->end()) return found->second;
  }
  return nullptr;
}

/// Fills both of the registers that a result may be read from.
struct Zeros {
  void* integer = nullptr;
  double real = 0;
};

Zeros answer_for_nil() { return {}; }

struct String final : Object {
  explicit String(std::string its_text) : text(std::move(its_text)) {}

  const Methods& methods() const override {
    static const Methods& table = method_table({{"UTF8String", method<&String::characters>()}});
    return table;
  }

  const std::string text;
  const char* const characters = text.c_str();
};

struct StringClass final : Object {
  const Methods& methods() const override {
    static const Methods& table =
        method_table({{"stringWithUTF8String:", method<&StringClass::from_utf8>()}});
    return table;
  }
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static)
  Object* from_utf8(const char* text) { return make_string(text); }
};

struct Array final : Object {
  explicit Array(const std::vector<Object*>& its_elements) : elements(its_elements) {
    for (Object* element : elements) hold(*element);
  }

  const Methods& methods() const override {
    static const Methods& table = method_table(
        {{"count", method<&Array::count>()}, {"objectAtIndex:", method<&Array::at>()}});
    return table;
  }
  Object* at(std::size_t index) {
    require(index < count, "an index is beyond its array");
    return elements[index];
  }

  const std::vector<Object*> elements;
  const std::size_t count = elements.size();
};

struct Error final : Object {
  Error(std::ptrdiff_t its_code, std::string text)
      : code(its_code), description(&hold(*make_string(std::move(text)))) {}

  const Methods& methods() const override {
    static const Methods& table =
        method_table({{"code", method<&Error::code>()},
                      {"localizedDescription", method<&Error::description>()}});
    return table;
  }

  const std::ptrdiff_t code;
  Object* const description;
};

}  // namespace

void require(bool holds, std::string_view breach) {
  if (holds) return;
  std::fprintf(stderr, "Metal stand-in: %.*s\n", static_cast<int>(breach.size()), breach.data());
  std::abort();
}

std::mutex& global_lock() { return globals().lock; }

Counts& running_counts() { return globals().counts; }

Counts counts() {
  const std::lock_guard lock(global_lock());
  return running_counts();
}

std::size_t live_objects_since(const Counts& then) {
  const std::lock_guard lock(global_lock());
  const auto made = std::span(globals().every_object).subspan(then.objects_made);
  return static_cast<std::size_t>(std::ranges::count_if(made, &Object::is_alive));
}

const char* library_path() noexcept {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&answer_for_nil), &library);
  return library.dli_fname;
}

const Methods& method_table(Methods methods) { return *new Methods(std::move(methods)); }

Object::Object() {
  globals().every_object.push_back(this);
  ++running_counts().objects_made;
}

Object* Object::retain() {
  require(is_alive(), "a deallocated object was retained");
  ++references_;
  return this;
}

void Object::release() {  // NOLINT(misc-no-recursion)
  require(is_alive(), "an object was released once too often");
  if (--references_ > 0) return;
  dealloc();
  for (Object* other : std::exchange(held_, {})) other->release();
}

Object* Object::autorelease() {
  innermost_pool->objects.push_back(this);
  return this;
}

bool Object::responds_to(Selector selector) { return find_method(*this, selector) != nullptr; }

Object* make_string(std::string text) { return (new String(std::move(text)))->autorelease(); }

Object* make_error(std::ptrdiff_t code, std::string description) {
  return (new Error(code, std::move(description)))->autorelease();
}

Object* new_array(const std::vector<Object*>& elements) { return new Array(elements); }

const std::string& text_of(Object* string) { return as<String>(string).text; }

extern "C" {

const void* sel_registerName(const char* name) {
  const std::lock_guard lock(global_lock());
  return globals().selectors.emplace(name).first->c_str();
}

void* objc_getClass(const char* name) {
  const std::lock_guard lock(global_lock());
  static Object* const string_class = new StringClass;
  return std::string_view(name) == "NSString" ? string_class : nullptr;
}

void* objc_autoreleasePoolPush() { return innermost_pool = new Pool{innermost_pool}; }

void objc_autoreleasePoolPop(void* token) {
  require(token == innermost_pool, "an autorelease pool was popped out of order");
  const std::lock_guard lock(global_lock());
  for (Object* object : innermost_pool->objects) object->release();
  delete std::exchange(innermost_pool, innermost_pool->outer);
}

[[gnu::used, gnu::visibility("hidden")]] Implementation look_up(Object* self, Selector selector) {
  if (self == nullptr) return reinterpret_cast<Implementation>(&answer_for_nil);
  const std::lock_guard lock(global_lock());
  // Apple does not document which methods autorelease, so every message needs a pool.
  require(innermost_pool != nullptr, "a message was sent with no autorelease pool");
  require(self->is_alive(), "a message was sent to a deallocated object");
  const Implementation found = find_method(*self, selector);
  if (found == nullptr) require(false, std::string("unrecognized selector ") + selector);
  return found;
}

}  // extern "C"

// Like the real `objc_msgSend`, this jumps to the method with the caller's registers and stack
// unchanged, so a caller with the wrong signature passes garbage. No method takes a floating-point
// argument.
asm(R"(
  .pushsection .text
  .globl objc_msgSend
  .type objc_msgSend, @function
objc_msgSend:
  push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax
  call look_up
  mov %rax, %r11
  pop %rax; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi
  jmp *%r11
  .size objc_msgSend, . - objc_msgSend
  .popsection
)");

}  // namespace ferry::metal_double
