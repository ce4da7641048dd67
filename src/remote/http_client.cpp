#include "remote/http_client.hpp"

#include <algorithm>
#include <cerrno>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "base/exit_gate.hpp"
#include "base/process.hpp"
#include "base/trace.hpp"
#include "remote/connection.hpp"
#include "remote/retries.hpp"

namespace ferry::detail {
namespace {

constexpr int most_redirects = 10;

/// The idle connections of all clients. In total they are no more than one load uses, however many
/// checkpoints are open. A forked child starts with none, so it neither uses nor shuts down its
/// parent's.
class IdleConnections {
 public:
  static IdleConnections& instance() {
    static constinit ProcessLocal<IdleConnections> idle;
    return idle.get();
  }

  /// Takes the client's most recently used connection, which the server is least likely to have
  /// closed. Null if it has none.
  std::unique_ptr<Connection> take(const HttpClient& client) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(idle_, &client, &Entry::client);
    if (found == idle_.end()) return nullptr;
    std::unique_ptr<Connection> connection = std::move(found->connection);
    idle_.erase(found);
    return connection;
  }

  void give_back(const HttpClient& client, std::unique_ptr<Connection> connection) {
    std::list<Entry> oldest;  // Declared first, so that it is closed after the unlock.
    const std::lock_guard lock(mutex_);
    idle_.push_front({&client, std::move(connection)});
    if (idle_.size() > client.settings().connections) {
      oldest.splice(oldest.end(), idle_, std::prev(idle_.end()));
    }
  }

 private:
  struct Entry {
    const HttpClient* client;
    std::unique_ptr<Connection> connection;
  };

  std::mutex mutex_;       // Guards `idle_`.
  std::list<Entry> idle_;  // The most recently used is first.
};

/// The path and the query are left out, since either may hold a signature.
void trace_request(const Request& request, Clock::time_point begin, const Reply& reply) {
  trace::Arguments arguments;
  arguments.add("file", request.name).add("server", request.url.origin);
  arguments.add("offset", request.offset).add("bytes", reply.placed + reply.body.size());
  arguments.add("status", static_cast<std::uint64_t>(reply.status));
  if (!reply.interruption.empty()) arguments.add("error", reply.interruption);
  trace::slice(trace::Track::of_this_thread(), "fetch", begin, Clock::now(), arguments);
}

const char* meaning_of(long status) noexcept {
  switch (status) {
    case 401:
      return "the server wants credentials, or does not accept these";
    case 403:
      return "access is denied; if the URL is signed, it may have expired";
    case 404:
    case 410:
      return "the server has no such file";
    case 407:
      return "the proxy wants credentials";
    default:
      return "the server refuses the request";
  }
}

}  // namespace

HttpClient::HttpClient(Service service, HttpSettings settings)
    : service_(std::move(service)), settings_(std::move(settings)) {}

HttpClient::~HttpClient() {
  attempt([this] {
    const ExitGate gate;
    while (IdleConnections::instance().take(*this)) {
    }
  });
}

Reply HttpClient::exchange(const Request& request, const StopToken& stop) {
  const ExitGate gate;
  std::unique_ptr<Connection> connection = IdleConnections::instance().take(*this);
  if (!connection) connection = std::make_unique<Connection>();
  const Clock::time_point begin = Clock::now();
  ++requests_;
  Reply reply = connection->get(request, service_.credentials, settings_, stop);
  IdleConnections::instance().give_back(*this, std::move(connection));
  fetched_bytes_ += reply.placed + reply.body.size();
  if (reply.status != 0) was_answered_ = true;
  if (trace::is_on()) trace_request(request, begin, reply);
  return reply;
}

// Redirects are followed here, because libcurl has no option to refuse only those from https to
// http.
Reply HttpClient::try_get(Request request, const StopToken& stop) {
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    Reply reply = exchange(request, stop);
    if (reply.redirect.empty()) return reply;
    std::optional<Url> target = Url::parse(reply.redirect);
    if (!target) fail(ErrorCode::Io, "the server redirects to what is not an http or https URL");
    if (request.stops_at_folder && target->path == request.url.path + '/') return reply;
    if (request.url.is_https() && !target->is_https()) {
      fail(ErrorCode::Io, "the server redirects from https to ", printable(target->origin),
           ", which is not encrypted");
    }
    request.url = std::move(*target);
  }
  fail(ErrorCode::Io, "the server redirects more than the limit of ", most_redirects, " times");
}

Reply HttpClient::get(const Request& request, const StopToken& stop) {
  for (Retries retries(*this, stop);;) {
    Reply reply = try_get(request, stop);
    if (!reply.is_transient()) return reply;
    retries.pause_after(request, reply);
  }
}

std::string HttpClient::get_text(const Request& request, const char* subject,
                                 const StopToken& stop) {
  Reply reply = get(request, stop);
  if (!reply.is_success()) refuse(reply);
  if (reply.body_is_over_limit) {
    fail(ErrorCode::Io, subject, " is longer than the limit of ", request.largest_body, " bytes");
  }
  return std::move(reply.body);
}

void HttpClient::refuse(const Reply& reply) const {
  const std::string explanation = service_.explain(reply);
  const bool is_denied = reply.status == 401 || reply.status == 403;
  const bool is_missing = reply.status == 404 || reply.status == 410;
  const int unless_denied = is_missing ? ENOENT : 0;
  throw Error(ErrorCode::Io,
              concat("HTTP ", reply.status, ": ",
                     explanation.empty() ? meaning_of(reply.status) : explanation.c_str()),
              is_denied ? EACCES : unless_denied);
}

void HttpClient::add_to(ReadStats& stats) const noexcept {
  stats.fetched_bytes += fetched_bytes_;
  stats.requests += requests_;
  stats.retries += retries_;
}

}  // namespace ferry::detail
