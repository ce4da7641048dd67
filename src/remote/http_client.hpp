#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <string>

#include <ferry/checkpoint.hpp>

#include "remote/http_message.hpp"
#include "remote/http_settings.hpp"

namespace ferry::detail {

/// What sets one kind of server apart.
struct Service {
  Credentials credentials;
  /// Says what a refusal means and what to do, or nothing, if the status says it all.
  std::function<std::string(const Reply&)> explain = [](const Reply&) { return std::string(); };
  /// Whether a reply, once begun, holds one version of its file. That is so for an object store,
  /// but not for a web server whose file is overwritten in place.
  bool replies_are_atomic = false;
};

/// Makes all the requests of one checkpoint, from any threads, and counts and traces them. Its
/// connections stay open for as long as it lives. A forked child makes its own.
class HttpClient {
 public:
  HttpClient(Service service, HttpSettings settings);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  [[nodiscard]] const Service& service() const noexcept { return service_; }
  [[nodiscard]] const HttpSettings& settings() const noexcept { return settings_; }

  /// One try, which follows redirects. Blocks, and throws as `Connection::get` does.
  Reply try_get(Request request, const StopToken& stop);
  /// Tries until the reply is not transient, or throws as `Retries` does.
  Reply get(const Request& request, const StopToken& stop);
  /// The body of a successful reply. Throws `Io` if there is none, or if it is over the limit.
  std::string get_text(const Request& request, const char* subject, const StopToken& stop);

  /// Throws `Io` with the reply's status and what it means.
  [[noreturn]] void refuse(const Reply& reply) const;

  void add_to(ReadStats& stats) const noexcept;

 private:
  friend class Retries;

  Reply exchange(const Request& request, const StopToken& stop);

  const Service service_;
  const HttpSettings settings_;
  std::atomic<bool> was_answered_ = false;
  std::atomic<std::size_t> fetched_bytes_ = 0;
  std::atomic<std::size_t> requests_ = 0;
  std::atomic<std::size_t> retries_ = 0;
};

}  // namespace ferry::detail
