#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include <ferry/pager.hpp>
#include <ferry/parse.hpp>

#include "base/dtype.hpp"
#include "base/error.hpp"

namespace ferry {

using namespace detail;

namespace {

using namespace std::string_view_literals;

/// Removes the digits at the start of `text`, and returns them.
std::string_view take_digits(std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(taken.size());
  return taken;
}

std::optional<std::size_t> bytes_in_unit(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const std::size_t prefix = "kmgtp"sv.find(unit.front());
  unit.remove_prefix(1);
  const bool binary = unit.empty() || unit == "i" || unit == "ib";
  if (prefix == std::string_view::npos || (!binary && unit != "b")) return std::nullopt;
  std::size_t bytes = 1;
  for (std::size_t i = 0; i <= prefix; ++i) bytes *= binary ? 1024 : 1000;
  return bytes;
}

/// Other libraries' names for dtypes, in the form that `abbreviated` gives them.
constexpr std::array dtype_aliases{
    std::pair{"half"sv, DType::F16},         std::pair{"f"sv, DType::F32},
    std::pair{"double"sv, DType::F64},       std::pair{"f8e4m3fn"sv, DType::F8E4M3},
    std::pair{"f8e8m0fnu"sv, DType::F8E8M0}, std::pair{"f6e2m3fn"sv, DType::F6E2M3},
    std::pair{"f6e3m2fn"sv, DType::F6E3M2},  std::pair{"f4e2m1fn"sv, DType::F4},
};

/// Shortens a lower-case dtype name, so that "torch.float8_e5m2" becomes "f8e5m2".
std::string abbreviated(std::string name) {
  if (name.starts_with("torch.")) name.erase(0, "torch."sv.size());
  std::erase(name, '_');
  for (const auto& [word, letters] :
       {std::pair{"bfloat"sv, "bf"}, std::pair{"float"sv, "f"}, std::pair{"fp"sv, "f"},
        std::pair{"uint"sv, "u"}, std::pair{"int"sv, "i"}, std::pair{"complex"sv, "c"}}) {
    if (name.starts_with(word)) return name.replace(0, word.size(), letters);
  }
  return name;
}

}  // namespace

std::size_t parse_size(std::string_view text) {
  const std::string typed = trimmed_lower_case(text);
  std::string_view rest = typed;
  const std::string_view whole = take_digits(rest);
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = take_digits(rest);
  }
  const std::optional<std::size_t> unit = bytes_in_unit(trimmed_lower_case(rest));
  // "1.500" with no unit is more likely a mistake than one byte.
  const bool splits_a_byte = unit == 1 && !fraction.empty();
  if (!unit || splits_a_byte || (whole.empty() && fraction.empty())) {
    fail(ErrorCode::InvalidArgument, quote(text),
         " is not a size; write one such as 4096, 512MiB, 2GB or 1.5g");
  }

  const auto value = [](char digit) { return static_cast<std::size_t>(digit - '0'); };
  std::size_t part = 0;
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
    part = (part + value(*digit) * *unit) / 10;
  }
  std::size_t bytes = 0;
  bool overflows = false;
  for (const char digit : whole) {
    overflows = overflows || __builtin_mul_overflow(bytes, 10, &bytes) ||
                __builtin_add_overflow(bytes, value(digit) * *unit, &bytes);
  }
  if (overflows || __builtin_add_overflow(bytes, part, &bytes)) {
    fail(ErrorCode::InvalidArgument, quote(text), " is above the largest size, ",
         std::numeric_limits<std::size_t>::max(), " bytes");
  }
  return bytes;
}

DType parse_dtype(std::string_view text) {
  const std::string name = abbreviated(trimmed_lower_case(text));
  std::string known;
  for (std::size_t i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (name == to_string(dtype)) return dtype;
    known += (i > 0 ? ", " : "") + to_string(dtype);
  }
  for (const auto& [alias, dtype] : dtype_aliases) {
    if (name == alias) return dtype;
  }
  fail(ErrorCode::InvalidArgument, quote(text), " is not a dtype; they are ", known);
}

ReadMode parse_read_mode(std::string_view text) {
  using enum ReadMode;
  const std::string name = trimmed_lower_case(text);
  if (name == "zerocopy" || name == "zero_copy") return ZeroCopy;
  for (const ReadMode mode : {Auto, Direct, Mapped, Buffered, ZeroCopy}) {
    if (name == to_string(mode)) return mode;
  }
  fail(ErrorCode::InvalidArgument, quote(text),
       " is not a read mode; they are auto, direct, mapped, buffered and zero-copy");
}

std::string to_string(ReadMode mode) {
  return name_of(mode, {"auto", "direct", "mapped", "buffered", "zero-copy"});
}

PagerPolicy parse_pager_policy(std::string_view text) {
  using enum PagerPolicy;
  const std::string name = trimmed_lower_case(text);
  for (const PagerPolicy policy : {Auto, Sequence, Frequency, Recency}) {
    if (name == to_string(policy)) return policy;
  }
  fail(ErrorCode::InvalidArgument, quote(text),
       " is not a pager's policy; they are auto, sequence, frequency and recency");
}

std::string to_string(PagerPolicy policy) {
  return name_of(policy, {"auto", "sequence", "frequency", "recency"});
}

}  // namespace ferry
