#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <nanobind/nanobind.h>

#include <ferry/source.hpp>

/// Adapts Python's files and file systems to `Source` and `FileSystem`, with the help of
/// tensorferry/_sources.py.
namespace ferry::python {

struct NamedSource {
  std::shared_ptr<Source> source;
  std::string name;
};

/// Makes a source from a `memoryview` or a binary file.
[[nodiscard]] NamedSource make_source(nanobind::handle contents);

/// Wraps an fsspec file system.
[[nodiscard]] std::shared_ptr<FileSystem> make_file_system(nanobind::handle files);

/// If `path` is a URL, returns fsspec's file system for it, and changes `path` to the file's name
/// in that system. Otherwise returns null.
[[nodiscard]] std::shared_ptr<FileSystem> file_system_for_url(std::filesystem::path& path);

}  // namespace ferry::python
