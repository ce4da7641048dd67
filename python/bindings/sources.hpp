#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <nanobind/nanobind.h>

#include <ferry/source.hpp>

/// Python's objects as the library's storage, by way of tensorferry/_sources.py.
namespace ferry::python {

struct NamedSource {
  std::shared_ptr<Source> source;
  std::string name;
};

/// For a `memoryview` or a binary file.
[[nodiscard]] NamedSource make_source(nanobind::handle contents);

/// For one of fsspec's.
[[nodiscard]] std::shared_ptr<FileSystem> make_file_system(nanobind::handle files);

/// If `path` is a URL, the one that fsspec has for it, and `path` becomes its name there. Else
/// null.
[[nodiscard]] std::shared_ptr<FileSystem> file_system_for_url(std::filesystem::path& path);

}  // namespace ferry::python
