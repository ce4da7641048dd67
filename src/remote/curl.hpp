#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

/// The part of libcurl's binary interface that is used. It is declared here so that a build needs
/// no headers of libcurl, and a test compares each number with them.
namespace ferry::detail::curl {

struct Easy;
struct Multi;
struct UrlParser;
struct List;

// NOLINTBEGIN(performance-enum-size): these are C's enumerations, which are passed as `int`.
enum class Code : int {
  Ok = 0,
  MalformedUrl = 3,
  OutOfMemory = 27,
  UntrustedPeer = 60,
  BadCaFile = 77,
  TooLarge = 100,
};

enum class Option : int {
  HttpVersion = 84,
  BufferSize = 98,
  NoSignal = 99,
  PathAsIs = 234,
  SuppressConnectHeaders = 265,
  WriteData = 10001,
  Url = 10002,
  Range = 10007,
  UserAgent = 10018,
  HttpHeader = 10023,
  HeaderData = 10029,
  CaInfo = 10065,
  CaPath = 10097,
  UserName = 10173,
  Password = 10174,
  AwsSigV4 = 10305,
  WriteFunction = 20011,
  HeaderFunction = 20079,
  SocketOptionFunction = 20148,
};

enum class Info : int {
  RedirectUrl = 0x10001F,
  ResponseCode = 0x200002,
  ProxyResponseCode = 0x200016,
  OsErrno = 0x200019,
  RetryAfter = 0x600039,
};

enum class UrlPart : int {
  Whole = 0,
  Scheme = 1,
  User = 2,
  Password = 3,
  Host = 5,
  Port = 6,
  Path = 7,
  Query = 8,
};
// NOLINTEND(performance-enum-size)

inline constexpr long global_default = 3;
inline constexpr long http_1_1 = 2;

inline constexpr unsigned url_no_default_port = 1U << 1U;
inline constexpr unsigned url_path_as_is = 1U << 4U;
inline constexpr unsigned url_encode = 1U << 7U;
inline constexpr unsigned url_allow_space = 1U << 11U;

/// libcurl's `CURLMsg`, which says that a transfer has ended, and how.
struct Message {
  int kind;
  Easy* easy;
  Code result;
};

/// The first fields of libcurl's `curl_version_info_data`.
struct Version {
  int age;
  const char* text;
  unsigned number;  ///< 0xXXYYZZ for XX.YY.ZZ.
};

/// Each member is the libcurl function whose name is "curl_" plus the member's.
struct Api {
  const Version* (*version_info)(int age);
  Code (*global_init)(long flags);
  void (*free)(void* memory);

  Easy* (*easy_init)();
  void (*easy_cleanup)(Easy*);
  void (*easy_reset)(Easy*);
  Code (*easy_setopt)(Easy*, Option, ...);
  Code (*easy_getinfo)(Easy*, Info, ...);
  const char* (*easy_strerror)(Code);
  char* (*easy_escape)(Easy*, const char* text, int size);
  char* (*easy_unescape)(Easy*, const char* text, int size, int* result_size);

  Multi* (*multi_init)();
  int (*multi_cleanup)(Multi*);
  int (*multi_add_handle)(Multi*, Easy*);
  int (*multi_remove_handle)(Multi*, Easy*);
  int (*multi_perform)(Multi*, int* running);
  int (*multi_poll)(Multi*, void* others, unsigned count, int milliseconds, int* ready);
  const Message* (*multi_info_read)(Multi*, int* left);
  const char* (*multi_strerror)(int);

  List* (*slist_append)(List*, const char* text);
  void (*slist_free_all)(List*);

  UrlParser* (*url)();
  void (*url_cleanup)(UrlParser*);
  int (*url_set)(UrlParser*, UrlPart, const char* text, unsigned flags);
  int (*url_get)(UrlParser*, UrlPart, char** text, unsigned flags);
};

/// Opens libcurl on first use. Throws `Unsupported`, saying what to install, if it cannot.
const Api& api();

/// Throws `Unsupported` unless libcurl is at least 7.`minor`, which `purpose` needs.
void require_version(unsigned minor, const char* purpose);

struct Release {
  void operator()(char* text) const noexcept { api().free(text); }
  void operator()(Easy* easy) const noexcept { api().easy_cleanup(easy); }
  void operator()(Multi* multi) const noexcept { api().multi_cleanup(multi); }
  void operator()(List* list) const noexcept { api().slist_free_all(list); }
  void operator()(UrlParser* parser) const noexcept { api().url_cleanup(parser); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

/// Takes ownership of what libcurl has allocated. Throws `std::bad_alloc` if that is null.
template <class T>
Owned<T> own(T* allocated) {
  if (allocated == nullptr) throw std::bad_alloc();
  return Owned<T>(allocated);
}

}  // namespace ferry::detail::curl
