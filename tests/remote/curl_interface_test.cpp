// The library declares libcurl's constants itself. These tests compare them with libcurl's headers.

#include <cstddef>

#include <curl/curl.h>
#include <gtest/gtest.h>

#include "remote/curl.hpp"

namespace ferry::detail::curl {
namespace {

template <class Ours, class Theirs>
void expect_same(std::initializer_list<std::pair<Ours, Theirs>> pairs) {
  static_assert(sizeof(Ours) == sizeof(Theirs));
  for (const auto& [ours, theirs] : pairs) EXPECT_EQ(static_cast<Theirs>(ours), theirs);
}

TEST(CurlInterface, OptionsAreThoseOfItsHeaders) {
  using enum Option;
  expect_same<Option, CURLoption>({{HttpVersion, CURLOPT_HTTP_VERSION},
                                   {BufferSize, CURLOPT_BUFFERSIZE},
                                   {NoSignal, CURLOPT_NOSIGNAL},
                                   {PathAsIs, CURLOPT_PATH_AS_IS},
                                   {SuppressConnectHeaders, CURLOPT_SUPPRESS_CONNECT_HEADERS},
                                   {WriteData, CURLOPT_WRITEDATA},
                                   {Url, CURLOPT_URL},
                                   {Range, CURLOPT_RANGE},
                                   {UserAgent, CURLOPT_USERAGENT},
                                   {HttpHeader, CURLOPT_HTTPHEADER},
                                   {HeaderData, CURLOPT_HEADERDATA},
                                   {CaInfo, CURLOPT_CAINFO},
                                   {CaPath, CURLOPT_CAPATH},
                                   {UserName, CURLOPT_USERNAME},
                                   {Password, CURLOPT_PASSWORD},
                                   {AwsSigV4, CURLOPT_AWS_SIGV4},
                                   {WriteFunction, CURLOPT_WRITEFUNCTION},
                                   {HeaderFunction, CURLOPT_HEADERFUNCTION},
                                   {SocketOptionFunction, CURLOPT_SOCKOPTFUNCTION}});
  expect_same<long, long>(
      {{global_default, CURL_GLOBAL_DEFAULT}, {http_1_1, CURL_HTTP_VERSION_1_1}});
}

TEST(CurlInterface, ResultsAreThoseOfItsHeaders) {
  expect_same<Code, CURLcode>({{Code::Ok, CURLE_OK},
                               {Code::MalformedUrl, CURLE_URL_MALFORMAT},
                               {Code::OutOfMemory, CURLE_OUT_OF_MEMORY},
                               {Code::UntrustedPeer, CURLE_PEER_FAILED_VERIFICATION},
#if LIBCURL_VERSION_NUM >= 0x080600
                               {Code::TooLarge, CURLE_TOO_LARGE},
#endif
                               {Code::BadCaFile, CURLE_SSL_CACERT_BADFILE}});
  expect_same<Info, CURLINFO>({{Info::RedirectUrl, CURLINFO_REDIRECT_URL},
                               {Info::ResponseCode, CURLINFO_RESPONSE_CODE},
                               {Info::ProxyResponseCode, CURLINFO_HTTP_CONNECTCODE},
                               {Info::OsErrno, CURLINFO_OS_ERRNO},
                               {Info::RetryAfter, CURLINFO_RETRY_AFTER}});
  EXPECT_EQ(offsetof(Message, result), offsetof(CURLMsg, data));
  EXPECT_EQ(offsetof(Version, text), offsetof(curl_version_info_data, version));
  EXPECT_EQ(offsetof(Version, number), offsetof(curl_version_info_data, version_num));
}

TEST(CurlInterface, PartsOfUrlsAreThoseOfItsHeaders) {
  using enum UrlPart;
  expect_same<UrlPart, CURLUPart>({{Whole, CURLUPART_URL},
                                   {Scheme, CURLUPART_SCHEME},
                                   {User, CURLUPART_USER},
                                   {Password, CURLUPART_PASSWORD},
                                   {Host, CURLUPART_HOST},
                                   {Port, CURLUPART_PORT},
                                   {Path, CURLUPART_PATH},
                                   {Query, CURLUPART_QUERY}});
  expect_same<unsigned, unsigned>({{url_no_default_port, CURLU_NO_DEFAULT_PORT},
                                   {url_path_as_is, CURLU_PATH_AS_IS},
                                   {url_encode, CURLU_URLENCODE},
                                   {url_allow_space, CURLU_ALLOW_SPACE}});
}

}  // namespace
}  // namespace ferry::detail::curl
