#include "backends/webgpu/library.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <dlfcn.h>

#include "base/error.hpp"

namespace ferry::webgpu {
namespace {

namespace fs = std::filesystem;
using detail::concat;
using detail::fail;

#ifdef __APPLE__
constexpr const char* file_name = "libwgpu_native.dylib";
constexpr const char* file_in_wheel = "wgpu/resources/libwgpu_native-release.dylib";
#else
constexpr const char* file_name = "libwgpu_native.so";
constexpr const char* file_in_wheel = "wgpu/resources/libwgpu_native-release.so";
#endif

constexpr const char* remedy =
    "; install wgpu-native 29.0.1 or 27.0.4 (PyPI's wgpu==0.33.0, or conda-forge's wgpu-native), "
    "or set FERRY_WGPU_LIBRARY to its path";

struct Close {
  void operator()(void* library) const noexcept { dlclose(library); }
};
using Opened = std::unique_ptr<void, Close>;

Opened open(const char* path, int flags = 0) {
  return Opened(dlopen(path, RTLD_NOW | RTLD_LOCAL | flags));
}

const char* variable(const char* name) noexcept {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

/// Returns the library's version without its last byte, which is the build number. Returns nothing
/// if the library is not wgpu-native.
std::optional<std::uint32_t> version_of(void* library) {
  const auto get_version = reinterpret_cast<std::uint32_t (*)()>(dlsym(library, "wgpuGetVersion"));
  return get_version ? std::optional(get_version() >> 8U) : std::nullopt;
}

const Release* release_of(void* library) {
  const auto* found = std::ranges::find(releases, version_of(library), &Release::version);
  return found == releases.end() ? nullptr : found;
}

/// Returns why the library cannot be used, or an empty string if it can.
std::string problem_with(const Opened& library, const std::string& name) {
  if (release_of(library.get()) != nullptr) return {};
  const std::optional<std::uint32_t> version = version_of(library.get());
  if (!version) return concat(name, " is not wgpu-native");
  return concat(name, " is wgpu-native ", *version >> 16U, '.', (*version >> 8U) & 0xFFU, '.',
                *version & 0xFFU);
}

void* accept(Opened library, const std::string& name) {
  const std::string problem = problem_with(library, name);
  if (!problem.empty()) fail(ErrorCode::NoDevice, problem, remedy);
  return library.release();
}

std::vector<fs::path> candidates() {
  std::vector<fs::path> paths;
  // Inside Python's package, this code lies one folder below site-packages.
  if (Dl_info self{}; dladdr(remedy, &self) != 0 && self.dli_fname && *self.dli_fname == '/') {
    paths.push_back(fs::path(self.dli_fname).parent_path().parent_path() / file_in_wheel);
  }
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* prefix = variable(name);
    if (prefix == nullptr) continue;
    const fs::path lib = fs::path(prefix) / "lib";
    paths.push_back(lib / file_name);
    std::error_code ignored;
    for (const fs::path& folder : fs::directory_iterator(lib, ignored)) {
      if (!folder.filename().string().starts_with("python")) continue;
      paths.push_back(folder / "site-packages" / file_in_wheel);
    }
  }
  paths.emplace_back(file_name);
#ifdef FERRY_WGPU_LIBRARY_AT_BUILD
  paths.emplace_back(FERRY_WGPU_LIBRARY_AT_BUILD);
#endif
  return paths;
}

void* find() {
  if (const char* named = variable("FERRY_WGPU_LIBRARY")) {
    if (Opened library = open(named)) return accept(std::move(library), named);
    const char* const cause = dlerror();
    fail(ErrorCode::NoDevice, "FERRY_WGPU_LIBRARY cannot be loaded (", cause, ')', remedy);
  }

  // A copy that the program already uses comes first, because no other can work with its objects.
  if (Opened program = open(nullptr); program && version_of(program.get())) {
    return accept(std::move(program), "the library that this program links");
  }
  const std::vector<fs::path> paths = candidates();
  for (const fs::path& path : paths) {
    if (Opened loaded = open(path.c_str(), RTLD_NOLOAD)) return accept(std::move(loaded), path);
  }

  std::string problem = "wgpu-native is not installed";
  for (const fs::path& path : paths) {
    Opened library = open(path.c_str());
    if (!library) continue;
    problem = problem_with(library, path);
    if (problem.empty()) return library.release();
  }
  fail(ErrorCode::NoDevice, problem, remedy);
}

}  // namespace

Library::Library() : handle_(find()), release_(*release_of(handle_)) {}

void* Library::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail(ErrorCode::NoDevice, "wgpu-native lacks ", name, remedy);
  return address;
}

}  // namespace ferry::webgpu
