#include "remote/curl.hpp"

#include <string>

#include <dlfcn.h>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/exit_gate.hpp"

namespace ferry::detail::curl {
namespace {

#ifdef __APPLE__
constexpr const char* library_name = "libcurl.4.dylib";
#else
constexpr const char* library_name = "libcurl.so.4";
#endif

/// The first release that signs requests for S3.
constexpr unsigned oldest_minor = 75;

template <class... Pieces>
[[noreturn]] void fail_without_libcurl(const char* purpose, unsigned minor,
                                       const Pieces&... found) {
  fail(ErrorCode::Unsupported, purpose, " needs libcurl 7.", minor, " or later, but ", found...,
       "; install it (apt install libcurl4, dnf install libcurl or conda install libcurl), or set "
       "FERRY_CURL_LIBRARY to its path");
}

void check_version(const Api& functions, unsigned minor, const char* purpose) {
  const Version& version = *functions.version_info(0);
  if (version.number >= (7U << 16U | minor << 8U)) return;
  fail_without_libcurl(purpose, minor, "this is ", version.text);
}

Api load() {
  constexpr const char* purpose = "a URL";
  const std::string path = environment_variable({"FERRY_CURL_LIBRARY"}).value_or(library_name);
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail_without_libcurl(purpose, oldest_minor, "it cannot be loaded (", printable(dlerror()), ')');
  }
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (!function) fail_without_libcurl(purpose, oldest_minor, quote(path), " has no ", name);
  };

  Api functions{};
#define FERRY_BIND(name) bind(functions.name, "curl_" #name)
  FERRY_BIND(version_info);
  check_version(functions, oldest_minor, purpose);
  FERRY_BIND(global_init);
  FERRY_BIND(free);
  FERRY_BIND(easy_init);
  FERRY_BIND(easy_cleanup);
  FERRY_BIND(easy_reset);
  FERRY_BIND(easy_setopt);
  FERRY_BIND(easy_getinfo);
  FERRY_BIND(easy_strerror);
  FERRY_BIND(easy_escape);
  FERRY_BIND(easy_unescape);
  FERRY_BIND(multi_init);
  FERRY_BIND(multi_cleanup);
  FERRY_BIND(multi_add_handle);
  FERRY_BIND(multi_remove_handle);
  FERRY_BIND(multi_perform);
  FERRY_BIND(multi_poll);
  FERRY_BIND(multi_info_read);
  FERRY_BIND(multi_strerror);
  FERRY_BIND(slist_append);
  FERRY_BIND(slist_free_all);
  FERRY_BIND(url);
  FERRY_BIND(url_cleanup);
  FERRY_BIND(url_set);
  FERRY_BIND(url_get);
#undef FERRY_BIND

  if (const Code code = functions.global_init(global_default); code != Code::Ok) {
    fail(ErrorCode::Unsupported, "libcurl does not start: ", functions.easy_strerror(code));
  }
  ExitGate::install();  // OpenSSL frees its state at exit.
  return functions;
}

}  // namespace

const Api& api() {
  static const Api functions = load();
  return functions;
}

void require_version(unsigned minor, const char* purpose) { check_version(api(), minor, purpose); }

}  // namespace ferry::detail::curl
