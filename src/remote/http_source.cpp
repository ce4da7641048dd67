#include "remote/http_source.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>
#include <utility>

#include "base/error.hpp"
#include "base/process.hpp"
#include "remote/retries.hpp"

namespace ferry::detail {
namespace {

/// The size of the first request. Most headers and indexes fit in it, and need no second request.
constexpr std::size_t first_request_size = 64 * KiB;

/// The parsed Content-Range header of a reply.
struct ContentRange {
  std::uint64_t offset;
  std::uint64_t size;
  std::uint64_t file_size;
};

/// From "bytes FIRST-LAST/SIZE".
std::optional<ContentRange> parse_content_range(std::string_view text) {
  constexpr std::string_view unit = "bytes ";
  const std::size_t dash = text.find('-');
  const std::size_t slash = text.find('/', dash);
  if (!text.starts_with(unit) || slash == std::string_view::npos) return std::nullopt;
  const auto first = whole_number<std::uint64_t>(text.substr(unit.size(), dash - unit.size()));
  const auto last = whole_number<std::uint64_t>(text.substr(dash + 1, slash - dash - 1));
  const auto size = whole_number<std::int64_t>(text.substr(slash + 1));
  if (!first || !last || !size || *first > *last || *last >= as_size(*size)) return std::nullopt;
  return ContentRange{*first, *last - *first + 1, as_size(*size)};
}

void check_not_encoded(const Reply& reply) {
  const std::string encoding = trimmed_lower_case(reply.header("content-encoding"));
  if (encoding.empty() || encoding == "identity") return;
  fail(ErrorCode::Io, "the server sends the file in the encoding ", quote(encoding),
       ", which cannot be read by ranges; have it served as it is");
}

/// Returns the reply's range. Throws unless the body is the requested bytes or a prefix of them,
/// with no content encoding.
ContentRange range_in(const Reply& reply, const Request& request) {
  if (reply.status != 206) {
    fail(ErrorCode::Io, "HTTP ", reply.status, ": the server ignores requests for a range of ",
         "bytes; use one that honours them, or download the file");
  }
  check_not_encoded(reply);
  const std::string_view text = reply.header("content-range");
  const std::optional<ContentRange> range = parse_content_range(text);
  if (!range || range->offset != request.offset || range->size > request.size) {
    fail(ErrorCode::Io, "the server was asked for ", request.size, " bytes at offset ",
         request.offset, ", but its Content-Range is ", quote(text));
  }
  if (const std::string_view length = reply.header("content-length");
      !length.empty() && whole_number<std::uint64_t>(length) != range->size) {
    fail(ErrorCode::Io, "the server's Content-Length, ", quote(length),
         ", does not match its Content-Range, ", quote(text));
  }
  return *range;
}

/// Identifies one version of a file: by its ETag, or else by its Last-Modified time.
class Validator {
 public:
  explicit Validator(const Reply& first)
      : is_etag_(!first.header("etag").empty()), value_(value_in(first)) {}

  [[nodiscard]] bool exists() const noexcept { return !value_.empty(); }
  [[nodiscard]] bool matches(const Reply& reply) const {
    return !exists() || value_in(reply) == value_;
  }

  /// The headers that make the server refuse any other version. HTTP allows none for a weak ETag.
  [[nodiscard]] std::vector<std::string> conditions() const {
    if (!exists() || value_.starts_with("W/") || printable(value_) != value_) return {};
    return {concat(is_etag_ ? "If-Match: " : "If-Unmodified-Since: ", value_)};
  }

 private:
  [[nodiscard]] std::string_view value_in(const Reply& reply) const {
    return reply.header(is_etag_ ? "etag" : "last-modified");
  }

  bool is_etag_;
  std::string value_;
};

class HttpSource final : public Source {
 public:
  /// `first` is the reply to the first request, with the first bytes of the file at `url`.
  HttpSource(std::shared_ptr<HttpClient> client, Url url, std::string_view name, std::uint64_t size,
             Reply first)
      : client_(std::move(client)),
        url_(std::move(url)),
        name_(name),
        size_(size),
        validator_(first),
        start_(std::move(first.body)),
        target_(std::move(first.url)) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }

  [[nodiscard]] SourceHints hints() const override {
    // A connection to an object store delivers about `largest_gap` bytes in the time that starting
    // another request takes.
    return {.request_size = 8 * MiB,
            .depth = client_->settings().connections,
            .largest_gap = 512 * KiB};
  }

  void read(std::span<const ReadRequest> requests, const StopToken& stop) const override {
    bool has_fetched = false;
    for (const auto& [offset, bytes] : requests) {
      const std::size_t known =
          offset >= start_.size()
              ? 0
              : start_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), offset);
      if (known == bytes.size()) continue;
      fetch(offset + known, bytes.subspan(known), stop);
      has_fetched = true;
    }
    if (has_fetched) confirm_unchanged(stop);
  }

  /// Checks with one more request that the file did not change during the last reply. A reply's
  /// validator is sent before its body, so it cannot show that.
  void confirm_unchanged(const StopToken& stop) const {
    if (client_->service().replies_are_atomic || !validator_.exists()) return;
    std::array<std::byte, 1> ignored{};
    fetch(0, ignored, stop);
  }

 private:
  /// Requests the bytes from where the last redirect led. After any failure there, it starts again
  /// from the file's own URL, because a signed redirect expires.
  void fetch(std::uint64_t offset, std::span<std::byte> bytes, const StopToken& stop) const {
    Request request{target(), name_};
    request.headers = validator_.conditions();
    request.destination = [&](const Reply& reply) {
      if (!validator_.matches(reply)) refuse_changed();
      const ContentRange range = range_in(reply, request);
      if (range.file_size != size_) refuse_changed();
      return bytes.first(range.size);
    };
    for (Retries retries(*client_, stop);;) {
      request.offset = offset;
      request.size = bytes.size();
      Reply reply = client_->try_get(request, stop);
      offset += reply.placed;
      bytes = bytes.subspan(reply.placed);
      if (bytes.empty()) return set_target(std::move(reply.url));
      if (reply.status == 412 || reply.status == 416) refuse_changed();

      const bool may_have_expired = request.url.text() != url_.text();
      if (reply.is_success() && !reply.is_transient()) {
        reply.interruption = "the server sent only the start of a range";
      } else if (!reply.is_transient() && !may_have_expired) {
        client_->refuse(reply);
      }
      retries.pause_after(request, reply);
      if (may_have_expired) {
        request.url = url_;
        // The conditions do not apply to the redirect. The reply is still checked.
        request.headers.clear();
      }
    }
  }

  [[noreturn]] static void refuse_changed() {
    throw Error(ErrorCode::Io, "changed on the server since it was opened; open it again", ESTALE);
  }

  /// All sources share one mutex, which is a `ProcessLocal` so that a forked child never finds it
  /// locked.
  static std::mutex& target_mutex() {
    struct Guard {
      std::mutex mutex;
    };
    static constinit ProcessLocal<Guard> guard;
    return guard.get().mutex;
  }
  [[nodiscard]] Url target() const {
    const std::lock_guard lock(target_mutex());
    return target_;
  }
  void set_target(Url url) const {
    const std::lock_guard lock(target_mutex());
    if (url.text() != target_.text()) target_ = std::move(url);
  }

  const std::shared_ptr<HttpClient> client_;
  const Url url_;
  const std::string name_;
  const std::uint64_t size_;
  const Validator validator_;
  const std::string start_;
  mutable Url target_;  // Where `url_` last led. Guarded by `target_mutex`.
};

}  // namespace

std::shared_ptr<Source> open_http_source(std::shared_ptr<HttpClient> client, const Url& url,
                                         std::string_view name, const StopToken& stop) {
  const Request request{.url = url,
                        .name = std::string(name),
                        .size = first_request_size,
                        .largest_body = first_request_size,
                        .stops_at_folder = true};
  Reply reply = client->get(request, stop);
  const bool is_folder = !reply.redirect.empty();
  if (is_folder || (reply.status == 404 && client->service().explain(reply).empty())) {
    return nullptr;
  }

  std::uint64_t size = 0;
  if (reply.status == 416) {  // The file is empty.
    reply.body.clear();
  } else if (!reply.is_success()) {
    client->refuse(reply);
  } else if (reply.status == 200 && !reply.body_is_over_limit) {
    check_not_encoded(reply);
    size = reply.body.size();
  } else {
    const ContentRange range = range_in(reply, request);
    if (reply.body_is_over_limit || reply.body.size() > range.size) {
      fail(ErrorCode::Io, "the server sent more than the ", range.size, " bytes that it announced");
    }
    size = range.file_size;
  }
  const bool honours_ranges = reply.status == 206;
  auto source = std::make_shared<HttpSource>(std::move(client), url, name, size, std::move(reply));
  if (honours_ranges) source->confirm_unchanged(stop);
  return source;
}

}  // namespace ferry::detail
