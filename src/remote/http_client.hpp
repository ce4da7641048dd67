#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <string>

#include <ferry/checkpoint.hpp>

#include "remote/http_message.hpp"
#include "remote/http_settings.hpp"

namespace ferry::detail {

/// What differs between kinds of server: a web server, the Hub or S3.
struct Service {
  Credentials credentials;
  /// Explains an error reply and its remedy. Returns an empty string if the status says it all.
  std::function<std::string(const Reply&)> explain = [](const Reply&) { return std::string(); };
  /// Whether a reply's body always comes from a single version of the file. That is true of an
  /// object store, but not of a web server whose file may be overwritten in place.
  bool replies_are_atomic = false;
};

/// Makes, counts and traces all the requests of one checkpoint. Thread-safe. Its connections are
/// kept for reuse until it is destroyed. A forked child opens its own.
class HttpClient {
 public:
  HttpClient(Service service, HttpSettings settings);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  [[nodiscard]] const Service& service() const noexcept { return service_; }
  [[nodiscard]] const HttpSettings& settings() const noexcept { return settings_; }

  /// Makes one attempt, following redirects. Blocks, and throws as `Connection::get` does.
  Reply try_get(Request request, const StopToken& stop);
  /// Retries until the reply is not a transient failure. Throws as `Retries::pause_after` does.
  Reply get(const Request& request, const StopToken& stop);
  /// Like `get`, but returns the body. Throws `Io` unless the reply is a success and within the
  /// request's limit. `subject` names the body in that error.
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
