#include "remote/connection.hpp"

#include <algorithm>
#include <cstring>
#include <exception>
#include <system_error>
#include <utility>

#include <fcntl.h>

#include <ferry/version.hpp>

#include "base/exit_gate.hpp"
#include "base/parking.hpp"
#include "base/stop.hpp"

namespace ferry::detail {
namespace {

/// The limit on all the headers of one reply.
constexpr std::size_t largest_http_headers = 64 * KiB;

/// Large enough to make system calls rare, and small enough to stay in a core's own cache.
constexpr long receive_buffer_size = 256 * KiB;

/// The longest time between two checks of the stop token.
constexpr int poll_milliseconds = 50;

[[noreturn]] void refuse_long_headers() {
  fail(ErrorCode::Io, "the server's headers are longer than the limit of ", largest_http_headers,
       " bytes");
}

/// One request and its reply.
class Exchange {
 public:
  Exchange(curl::Multi* multi, curl::Easy* easy, const Request& request)
      : multi_(multi), easy_(easy), request_(request) {
    reply_.url = request.url;
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    api_.multi_remove_handle(multi_, easy_);
    api_.easy_reset(easy_);
  }

  void prepare(const Credentials& credentials, const HttpSettings& settings) {
    using enum curl::Option;
    set(Url, request_.url.text().c_str());
    set(PathAsIs, 1L);  // In an S3 key, ".." is an ordinary name.
    set(UserAgent, concat("tensorferry/", version()).c_str());
    set(HttpVersion, curl::http_1_1);  // With a socket for each request, HTTP/2 only adds work.
    set(BufferSize, receive_buffer_size);
    set(NoSignal, 1L);
    set(SuppressConnectHeaders, 1L);
    set(SocketOptionFunction, &close_on_exec);
    set(HeaderFunction, &call<&Exchange::take_header>);
    set(HeaderData, this);
    set(WriteFunction, &call<&Exchange::take_body>);
    set(WriteData, this);
    if (request_.size > 0) {
      set(Range, concat(request_.offset, '-', request_.offset + request_.size - 1).c_str());
    }
    if (settings.ca_file || settings.ca_folder) {
      set(CaInfo, settings.ca_file ? settings.ca_file->c_str() : nullptr);
    }
    if (settings.ca_folder) set(CaPath, settings.ca_folder->c_str());
    add_headers(request_.headers);
    if (request_.url.origin == credentials.origin) authenticate(credentials);
    set(HttpHeader, headers_.get());
  }

  Reply run(std::chrono::seconds timeout, const StopToken& stop) && {
    const std::optional<curl::Code> code = transfer(timeout, stop);
    if (thrown_) std::rethrow_exception(thrown_);
    check_proxy_did_not_refuse();
    if (!code) {
      reply_.interruption = concat("the connection stalled for ", timeout.count(), " s");
    } else if (code != curl::Code::Ok && !reply_.body_is_over_limit) {
      reply_.interruption = describe(*code);
    } else if (reply_.status == 0 || (destination_ && reply_.placed < destination_->size())) {
      reply_.interruption = "the reply ended early";
    } else if (const char* target = info<const char*>(curl::Info::RedirectUrl)) {
      reply_.redirect = target;
    }
    reply_.retry_after = std::chrono::seconds(info<std::int64_t>(curl::Info::RetryAfter));
    return std::move(reply_);
  }

 private:
  template <class Value>
  void set(curl::Option option, Value value) {
    const curl::Code code = api_.easy_setopt(easy_, option, value);
    if (code == curl::Code::Ok) return;
    fail(ErrorCode::Io, "libcurl refuses its option ", static_cast<int>(option), ": ",
         api_.easy_strerror(code));
  }

  template <class Value>
  [[nodiscard]] Value info(curl::Info which) const noexcept {
    Value value{};
    api_.easy_getinfo(easy_, which, &value);
    return value;
  }

  void check(int multi_code) const {
    if (multi_code != 0) fail(ErrorCode::Io, "libcurl failed: ", api_.multi_strerror(multi_code));
  }

  /// For https, a proxy's answer is not part of the reply, and a refusal looks like a broken link.
  void check_proxy_did_not_refuse() const {
    const long status = info<long>(curl::Info::ProxyResponseCode);
    if (status != 403 && status != 407) return;
    fail(ErrorCode::Io, "HTTP ", status, ": the proxy ",
         status == 407 ? "wants credentials, or does not accept these, for " : "denies access to ",
         printable(request_.url.origin));
  }

  void add_headers(const std::vector<std::string>& lines) {
    for (const std::string& line : lines) {
      curl::List* const first = api_.slist_append(headers_.get(), line.c_str());
      if (first != headers_.get() || first == nullptr) headers_ = curl::own(first);
    }
  }

  void authenticate(const Credentials& credentials) {
    add_headers(credentials.headers);
    if (credentials.user.empty() && credentials.password.empty()) return;
    set(curl::Option::UserName, credentials.user.c_str());
    set(curl::Option::Password, credentials.password.c_str());
    if (credentials.s3_region.empty()) return;
    set(curl::Option::AwsSigV4, concat("aws:amz:", credentials.s3_region, ":s3").c_str());
  }

  /// Runs the transfer, and returns libcurl's result, or nothing if it stalled. The one timeout
  /// covers the name lookup, the handshake, the headers and the body.
  std::optional<curl::Code> transfer(std::chrono::seconds timeout, const StopToken& stop) {
    check(api_.multi_add_handle(multi_, easy_));
    Clock::time_point deadline;
    for (std::size_t bytes_due = 0;;) {
      const ExitGate throws_at_exit;
      check_not_stopped(stop);
      int count = 0;
      check(api_.multi_perform(multi_, &count));
      if (const curl::Message* end = api_.multi_info_read(multi_, &count)) return end->result;
      if (const std::size_t received = reply_.placed + reply_.body.size(); received >= bytes_due) {
        bytes_due = received + as_size(timeout.count()) * KiB;
        deadline = Clock::now() + timeout;
      } else if (Clock::now() >= deadline) {
        return std::nullopt;
      }
      check(api_.multi_poll(multi_, nullptr, 0, poll_milliseconds, nullptr));
    }
  }

  /// Describes a failure that is worth a retry, and throws for one that would only recur. libcurl's
  /// detailed messages are not used, because they may quote a proxy's password.
  [[nodiscard]] std::string describe(curl::Code code) const {
    using enum curl::Code;
    const std::string& server = request_.url.origin;
    const char* const message = api_.easy_strerror(code);
    switch (code) {
      case OutOfMemory:  // Before 8.6, libcurl also reports a header line of over 100 KB so.
        fail(ErrorCode::Io, "libcurl ran out of memory, or a header is longer than the limit");
      case TooLarge:
        refuse_long_headers();
      case UntrustedPeer:
      case BadCaFile:
        fail(ErrorCode::Io, "the certificate of ", printable(server), " cannot be verified (",
             message, "); to trust a private authority, name its certificate in CURL_CA_BUNDLE");
      case MalformedUrl:
        fail(ErrorCode::Io, message);
      default:
        const auto number = static_cast<int>(info<long>(curl::Info::OsErrno));
        return number == 0 ? message
                           : concat(message, ": ", std::generic_category().message(number));
    }
  }

  static int close_on_exec(void* /*data*/, int socket, int /*purpose*/) noexcept {
    ::fcntl(socket, F_SETFD, FD_CLOEXEC);
    return 0;
  }

  /// Adapts a member function to libcurl's callback. `Take` ends the transfer by returning false or
  /// throwing.
  template <bool (Exchange::*Take)(std::string_view)>
  static std::size_t call(char* data, std::size_t /*one*/, std::size_t size, void* self) noexcept {
    Exchange& exchange = *static_cast<Exchange*>(self);
    try {
      return (exchange.*Take)({data, size}) ? size : 0;
    } catch (...) {
      exchange.thrown_ = std::current_exception();
      return 0;
    }
  }

  bool take_header(std::string_view line) {
    header_bytes_ += line.size();
    if (header_bytes_ > largest_http_headers) refuse_long_headers();
    if (reply_.status != 0) return true;  // A trailer, after the body.
    if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      reply_.headers.emplace(trimmed_lower_case(line.substr(0, colon)),
                             trimmed(line.substr(colon + 1)));
    } else if (trimmed(line).empty()) {
      end_headers();
    }
    return true;
  }

  void end_headers() {
    const long status = info<long>(curl::Info::ResponseCode);
    if (status < 200) return reply_.headers.clear();  // A 1xx reply precedes the real one.
    reply_.status = status;
    if (reply_.is_success() && request_.destination) destination_ = request_.destination(reply_);
  }

  bool take_body(std::string_view bytes) {
    if (!destination_) {
      const std::size_t room = request_.largest_body - reply_.body.size();
      reply_.body += bytes.substr(0, room);
      reply_.body_is_over_limit = bytes.size() > room;
      return !reply_.body_is_over_limit;
    }
    const std::span room = destination_->subspan(reply_.placed);
    if (bytes.size() > room.size()) {
      fail(ErrorCode::Io, "the server sent more than the ", destination_->size(),
           " bytes that it announced");
    }
    std::memcpy(room.data(), bytes.data(), bytes.size());
    reply_.placed += bytes.size();
    return true;
  }

  const curl::Api& api_ = curl::api();
  curl::Multi* const multi_;
  curl::Easy* const easy_;
  const Request& request_;
  curl::Owned<curl::List> headers_;

  Reply reply_;
  std::size_t header_bytes_ = 0;
  std::optional<std::span<std::byte>> destination_;
  std::exception_ptr thrown_;  // Kept here, since it cannot unwind through libcurl.
};

}  // namespace

Reply Connection::get(const Request& request, const Credentials& credentials,
                      const HttpSettings& settings, const StopToken& stop) {
  Exchange exchange(multi_.get(), easy_.get(), request);
  exchange.prepare(credentials, settings);
  return std::move(exchange).run(settings.timeout, stop);
}

}  // namespace ferry::detail
