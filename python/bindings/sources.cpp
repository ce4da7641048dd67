#include "sources.hpp"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <stdexcept>
#include <vector>

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <ferry/device.hpp>

#include "gil.hpp"

namespace ferry::python {
namespace {

/// A source over a `memoryview`, which is read without the GIL. Holding the buffer keeps the memory
/// from being resized or freed.
class MemorySource final : public Source {
 public:
  explicit MemorySource(nb::handle view) {
    if (PyObject_GetBuffer(view.ptr(), &buffer_, PyBUF_SIMPLE) != 0) throw nb::python_error();
  }
  MemorySource(const MemorySource&) = delete;
  MemorySource& operator=(const MemorySource&) = delete;
  ~MemorySource() override { PyBuffer_Release(&buffer_); }

  [[nodiscard]] std::uint64_t size() const override {
    return static_cast<std::uint64_t>(buffer_.len);
  }
  [[nodiscard]] SourceHints hints() const override {
    return {.depth = worker_threads(), .largest_gap = 0};
  }
  void read(std::span<const ReadRequest> requests, const StopToken& /*stop*/) const override {
    for (const auto& [offset, bytes] : requests) {
      std::copy_n(static_cast<const std::byte*>(buffer_.buf) + offset, bytes.size(), bytes.data());
    }
  }

 private:
  Py_buffer buffer_{};
};

/// The `errno` of an `OSError`, or 0. Cloud file systems raise `PermissionError` without one.
int error_number_of(const nb::python_error& error) {
  int number = 0;
  if (error.matches(PyExc_OSError) && nb::try_cast(error.value().attr("errno"), number)) {
    return number;
  }
  return error.matches(PyExc_PermissionError) ? EACCES : 0;
}

/// Runs a callback and keeps the `errno` of its exception, by which the library tells a folder that
/// may not be listed from one that is broken.
void run_keeping_errno(const std::function<void()>& function) {
  Callback::run([&] {
    try {
      function();
    } catch (const nb::python_error& error) {
      const int number = error_number_of(error);
      if (number == 0) throw;
      throw Error(ErrorCode::Io, describe(error), number);
    }
  });
}

/// A source that calls a `_sources.Source`. The bytes that it returns are copied, so that Python
/// never holds the library's memory.
class CallingSource final : public Source {
 public:
  explicit CallingSource(nb::handle source)
      : size_(nb::cast<std::uint64_t>(source.attr("size"))),
        is_concurrent_(nb::cast<bool>(source.attr("is_concurrent"))),
        read_(source.attr("read")) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }
  [[nodiscard]] SourceHints hints() const override {
    constexpr std::size_t MiB = 1 << 20;  // NOLINT(readability-identifier-naming)
    if (is_concurrent_) return {.request_size = 8 * MiB, .depth = 16, .largest_gap = MiB};
    // Seeking backwards in a compressed stream is slow.
    return {.depth = 1, .largest_gap = MiB / 16};
  }
  void read(std::span<const ReadRequest> requests, const StopToken& /*stop*/) const override {
    run_keeping_errno([&] {
      for (const auto& [offset, bytes] : requests) {
        const nb::bytes got(read_(offset, bytes.size()));
        if (got.size() != bytes.size()) {
          throw std::runtime_error("a read of " + std::to_string(bytes.size()) + " bytes at " +
                                   std::to_string(offset) + " gave " + std::to_string(got.size()));
        }
        std::copy_n(static_cast<const std::byte*>(got.data()), got.size(), bytes.data());
      }
    });
  }

 private:
  const std::uint64_t size_;
  const bool is_concurrent_;
  const nb::object read_;
};

/// A file system that calls a `_sources.FileSystem`.
class CallingFileSystem final : public FileSystem {
 public:
  explicit CallingFileSystem(nb::object files) noexcept : files_(std::move(files)) {}

  std::shared_ptr<Source> open(std::string_view name, const StopToken& /*stop*/) override {
    std::shared_ptr<Source> source;
    run_keeping_errno([&] {
      const nb::object opened = files_.attr("open")(name);
      if (!opened.is_none()) source = share<CallingSource>(opened);
    });
    return source;
  }

  std::vector<std::string> list(std::string_view folder, const StopToken& /*stop*/) override {
    std::vector<std::string> names;
    run_keeping_errno(
        [&] { names = nb::cast<std::vector<std::string>>(files_.attr("list")(folder)); });
    return names;
  }

  [[nodiscard]] std::string location_of(std::string_view name) const override {
    std::string url;
    Callback::run([&] { url = nb::cast<std::string>(files_.attr("location_of")(name)); });
    return url;
  }

 private:
  const nb::object files_;
};

nb::object adapter(const char* name) {
  return nb::module_::import_("tensorferry._sources").attr(name);
}

}  // namespace

NamedSource make_source(nb::handle contents) {
  if (PyMemoryView_Check(contents.ptr())) return {share<MemorySource>(contents), "the memoryview"};
  const nb::object source = adapter("of_file")(contents);
  const nb::bytes name(nb::module_::import_("os").attr("fsencode")(source.attr("name")));
  return {share<CallingSource>(source), {name.c_str(), name.size()}};
}

std::shared_ptr<FileSystem> make_file_system(nb::handle files) {
  return share<CallingFileSystem>(adapter("FileSystem")(files));
}

std::shared_ptr<FileSystem> file_system_for_url(std::filesystem::path& path) {
  const std::string& text = path.native();
  if (text.find("://") == std::string::npos) return nullptr;
  const nb::object found = adapter("of_url")(nb::bytes(text.data(), text.size()));
  if (found.is_none()) return nullptr;
  path = nb::cast<std::string>(found[1]);
  return share<CallingFileSystem>(nb::object(found[0]));
}

}  // namespace ferry::python
