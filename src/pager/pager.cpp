#include <set>

#include <ferry/pager.hpp>

#include "base/checked.hpp"
#include "base/system.hpp"
#include "pager/lease.hpp"
#include "pager/residency.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"

namespace ferry {

using namespace detail;

namespace {

/// Weights are read again on every pass, so buffered reads are chosen if the checkpoint fits in the
/// page cache.
ReadMode mode_for_paging(const Catalog& catalog, ReadMode asked) {
  if (asked != ReadMode::Auto && asked != ReadMode::ZeroCopy) return asked;
  std::uint64_t bytes = 0;
  for (const auto& file : catalog.files) bytes += file->size();
  return bytes <= usable_memory() / 2 ? ReadMode::Buffered : ReadMode::Auto;
}

Group::Pages pages_for(const std::shared_ptr<const Catalog>& catalog, List<GroupPart> parts,
                       const LoadOptions& options) {
  const ReadMode mode = mode_for_paging(*catalog, options.read);
  Group::Pages pages;
  std::set<std::string_view> names;
  for (const auto& [name, tensor, region] : parts) {
    if (!names.insert(name).second) {
      fail(ErrorCode::InvalidArgument, "Pager::add: two parts are named ", quote(name));
    }
    Selection selection(*catalog, tensor, region, options);
    auto page = std::make_shared<Page>(selection.dtype(), selection.shape());
    if (selection.decodes()) page->host_bytes = selection.encoded_bytes();
    page->stored = {catalog, {{std::move(selection), region}}, mode};
    pages.emplace_back(name, std::move(page));
  }
  return pages;
}

void check_joins(const Selection& first, const Selection& next) {
  const auto refuse = [&](const auto&... reason) {
    fail(ErrorCode::InvalidArgument, "Pager::add_joined: ", quote(next.tensor().name),
         " cannot follow ", quote(first.tensor().name), ": ", reason...);
  };
  if (next.dtype() != first.dtype()) refuse("it is ", next.dtype(), ", not ", first.dtype());
  if (next.decodes() != first.decodes()) refuse("only one of them is quantised");
  if (dtype_bits(next.dtype()) % 8 != 0) refuse("its elements are not whole bytes");
}

std::shared_ptr<Page> joined_page(const std::shared_ptr<const Catalog>& catalog,
                                  List<GroupPart> parts, const LoadOptions& options) {
  if (parts.empty()) fail(ErrorCode::InvalidArgument, "Pager::add_joined: there are no parts");
  Page::Stored stored{catalog, {}, mode_for_paging(*catalog, options.read)};
  std::size_t elements = 0;
  std::size_t tiles_end = 0;
  for (const auto& [name, tensor, region] : parts) {
    const Selection selection(*catalog, tensor, region, options);
    if (!stored.parts.empty()) check_joins(stored.parts.front().selection, selection);
    const std::size_t tiles_offset = round_up(tiles_end, tile_alignment);
    stored.parts.push_back(
        {selection, region, byte_size({elements}, selection.dtype()), tiles_offset});
    elements += selection.shape().elements();
    if (selection.decodes()) tiles_end = tiles_offset + selection.encoded_bytes();
  }
  const Selection& first = stored.parts.front().selection;
  auto page = std::make_shared<Page>(first.dtype(), Shape{elements});
  if (first.decodes()) page->host_bytes = tiles_end;
  page->stored = std::move(stored);
  return page;
}

}  // namespace

Pager::Pager(const Device& device, const PagerOptions& options)
    : residency_(std::make_shared<Residency>(open_device(device), options)) {}

void Pager::add(std::string_view key, const Checkpoint& checkpoint, List<std::string> names,
                const LoadOptions& options) const {
  const std::shared_ptr<const Catalog>& catalog = Internal::catalog(checkpoint);
  check_options(*catalog, options);
  std::vector<GroupPart> parts;
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (seen.insert(name).second) parts.push_back({name, name, region_of(name, options)});
  }
  alive(residency_, "Pager").add(key, pages_for(catalog, parts, options));
}

void Pager::add_parts(std::string_view key, const Checkpoint& checkpoint, List<GroupPart> parts,
                      const LoadOptions& options) const {
  const std::shared_ptr<const Catalog>& catalog = Internal::catalog(checkpoint);
  check_options_for_parts(*catalog, options);
  alive(residency_, "Pager").add(key, pages_for(catalog, parts, options));
}

void Pager::add_joined(std::string_view key, const Checkpoint& checkpoint, List<GroupPart> parts,
                       const LoadOptions& options) const {
  const std::shared_ptr<const Catalog>& catalog = Internal::catalog(checkpoint);
  check_options_for_parts(*catalog, options);
  alive(residency_, "Pager").add(key, {{std::string(key), joined_page(catalog, parts, options)}});
}

void Pager::add(std::string_view key, const ImmutableHostTransferBuffer& buffer) const {
  auto page = std::make_shared<Page>(buffer.dtype(), buffer.shape());
  page->given = Internal::storage(buffer.view());
  alive(residency_, "Pager").add(key, {{std::string(key), std::move(page)}});
}

void Pager::add(std::string_view key, const Shape& shape, DType dtype) const {
  alive(residency_, "Pager").add(key, {{std::string(key), std::make_shared<Page>(dtype, shape)}});
}

void Pager::remove(std::string_view key) const { alive(residency_, "Pager").remove(key); }

bool Pager::contains(std::string_view key) const {
  return alive(residency_, "Pager").contains(key);
}

void Pager::prefetch(std::string_view key) const { alive(residency_, "Pager").prefetch(key); }

bool Pager::cancel_prefetch(std::string_view key) const {
  return alive(residency_, "Pager").cancel_prefetch(key);
}

Lease Pager::acquire(std::string_view key, const Stream& stream, LeaseMode mode,
                     const StopToken& stop) const {
  alive(residency_, "Pager");
  return std::move(detail::acquire(residency_, {"acquire", {&key, 1}, stream, mode, stop}).front());
}

std::vector<Lease> Pager::acquire_all(List<std::string> keys, const Stream& stream, LeaseMode mode,
                                      const StopToken& stop) const {
  alive(residency_, "Pager");
  const std::vector<std::string_view> views(keys.begin(), keys.end());
  return detail::acquire(residency_, {"acquire_all", views, stream, mode, stop});
}

std::optional<Lease> Pager::try_acquire(std::string_view key, const Stream& stream,
                                        LeaseMode mode) const {
  alive(residency_, "Pager");
  std::vector<Lease> leases =
      detail::acquire(residency_, {"try_acquire", {&key, 1}, stream, mode, StopToken(), false});
  if (leases.empty()) return std::nullopt;
  return std::move(leases.front());
}

void Pager::synchronize() const { alive(residency_, "Pager").synchronize(); }

Device Pager::device() const { return alive(residency_, "Pager").device().device(); }

PagerStats Pager::stats() const { return alive(residency_, "Pager").stats(); }

std::string to_string(const PagerOptions& options) {
  return concat("PagerOptions(device budget ",
                options.device_budget ? concat(*options.device_budget) : "automatic",
                ", host budget ", options.host_budget, ", spill directory ",
                quote(options.spill_directory.string()), ", policy ", options.policy,
                ", lease timeout ", options.lease_timeout.count(), " s)");
}

std::string to_string(const PagerStats& stats) {
  return concat(
      "PagerStats(", stats.hits, " hits, ", stats.misses, " misses, ", stats.bytes_to_device,
      " bytes to the device and ", stats.bytes_from_device, " back, ", stats.stream_stalls,
      " stalls of streams for ", stats.stream_stall_time.count(), " s, waited for room for ",
      stats.room_wait_time.count(), " s, device ", stats.device_bytes, " of ", stats.device_budget,
      " with a peak of ", stats.peak_device_bytes, ", host ", stats.host_bytes, " of ",
      stats.host_budget, " with a peak of ", stats.peak_host_bytes, ')');
}

std::string to_string(LeaseMode mode) { return name_of(mode, {"read-write", "read-only"}); }

std::string to_string(const Pager& pager) {
  return describe("Pager", [&] { return pager.device(); });
}

}  // namespace ferry
