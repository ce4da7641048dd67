#include <iostream>
#include <optional>

#include <fmt/format.h>

#include <ferry/pager.hpp>

#include "cast_warnings.hpp"
#include "commands.hpp"
#include "layers.hpp"
#include "measure.hpp"
#include "progress.hpp"
#include "report.hpp"
#include "verify.hpp"

namespace ferry::cli {
namespace {

/// A layer that is larger than the budget is paged a tensor at a time.
std::vector<Layer> groups_within(std::size_t budget, const std::vector<TensorInfo>& tensors) {
  std::vector<Layer> groups;
  for (Layer& layer : layers_of(tensors)) {
    if (layer.nbytes <= budget) {
      groups.push_back(std::move(layer));
      continue;
    }
    for (const std::string& name : layer.tensors) groups.push_back({name, {name}});
  }
  return groups;
}

Json to_json(const PagerStats& stats) {
  return {{"hits", stats.hits},
          {"misses", stats.misses},
          {"prefetches", stats.prefetches},
          {"evictions", stats.evictions},
          {"bytes_to_device", stats.bytes_to_device},
          {"bytes_from_disk", stats.bytes_from_disk},
          {"stall_seconds", stats.stall_time.count()},
          {"device_budget", stats.device_budget},
          {"peak_device_bytes", stats.peak_device_bytes},
          {"host_budget", stats.host_budget},
          {"peak_host_bytes", stats.peak_host_bytes},
          {"staging_bytes", stats.staging_bytes}};
}

void print(const PagerStats& stats, std::size_t peak) {
  const auto share = [](std::size_t part, std::size_t whole) {
    return size_text(part) + " of " + size_text(whole);
  };
  print_table("<<", {{"hits", fmt::format("{} of {}", stats.hits, stats.hits + stats.misses)},
                     {"moved to the device", size_text(stats.bytes_to_device)},
                     {"read from the disk", size_text(stats.bytes_from_disk)},
                     {"stalled", time_text(stats.stall_time.count())},
                     {"peak on the device", share(stats.peak_device_bytes, stats.device_budget)},
                     {"peak on the host", share(stats.peak_host_bytes, stats.host_budget)},
                     {"staging memory", size_text(stats.staging_bytes)},
                     {"peak resident memory", size_text(peak)}});
}

}  // namespace

void page(const Options& options) {
  const Stream stream(options.device());
  const Checkpoint checkpoint = open_checkpoint(options.path, options);
  checkpoint.check_complete();
  const Pager pager(stream.device(), options.paging);
  const std::vector<TensorInfo> tensors = checkpoint.tensors(options.loading);
  const std::vector<Layer> groups = groups_within(pager.stats().device_budget, tensors);
  std::vector<std::string> keys;
  for (const auto& [name, members, nbytes] : groups) {
    // A tensor that is paged alone may have the same name as a layer, and keys must differ.
    keys.push_back(pager.contains(name) ? fmt::format("{} ({})", name, keys.size()) : name);
    pager.add(keys.back(), checkpoint, members, options.loading);
  }

  std::optional<Verifier> verifier;
  if (options.verify) verifier.emplace(checkpoint, stream, options.loading.dequantize);
  warn_of_unscaled_weights(checkpoint, options.loading);
  double checking = 0;
  const double elapsed = time_once([&] {
    Progress progress("paging", options.passes * keys.size());
    for (std::size_t pass = 0; pass < options.passes; ++pass) {
      for (const std::string& key : keys) {
        const Lease lease = pager.acquire(key, stream);
        stream.synchronize();
        checking += time_once([&] {
          if (pass == 0) warn_of_overflows(checkpoint, lease.views(), options.loading);
          if (verifier) verifier->check(lease.views());
        });
        progress.advance(1);
      }
    }
  });
  const double seconds = elapsed - checking;
  pager.synchronize();
  const PagerStats stats = pager.stats();

  if (options.json) {
    print_json(
        {{"device", stream.device().name()},
         {"bytes", total_bytes(tensors)},
         {"seconds", seconds},
         {"passes", options.passes},
         {"layers", keys.size()},
         {"peak_memory", peak_memory()},
         {"stats", to_json(stats)},
         {"verified", options.verify},
         {"tensors", tensors_to_json(tensors, verifier ? verifier->checksums() : Checksums())}});
    return;
  }
  std::cout << fmt::format("swept {} ({}) through {}, {}, in {}\n\n",
                           count_text(keys.size(), "layer"), size_text(total_bytes(tensors)),
                           stream.device().name(), count_text(options.passes, "time"),
                           time_text(seconds));
  print(stats, peak_memory());
  if (options.verify) std::cout << "\nverified: every tensor read back matches the file\n";
}

}  // namespace ferry::cli
