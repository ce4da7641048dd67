#include <iostream>
#include <optional>

#include <fmt/format.h>

#include <ferry/memory.hpp>

#include "cast_warnings.hpp"
#include "commands.hpp"
#include "measure.hpp"
#include "progress.hpp"
#include "report.hpp"
#include "verify.hpp"

namespace ferry::cli {
namespace {

Checksums verify(const Checkpoint& checkpoint, const Checkpoint::Arrays& arrays,
                 const Stream& stream, const LoadOptions& options) {
  const std::vector<TensorInfo> tensors = checkpoint.tensors(options);
  Verifier verifier(checkpoint, stream, options.dequantize);
  Progress progress("verifying", total_bytes(tensors));
  for (const TensorInfo& tensor : tensors) {
    verifier.check({{tensor.name, arrays.at(tensor.name)}});
    progress.advance(tensor.nbytes);
  }
  return verifier.checksums();
}

}  // namespace

void load(const Options& options) {
  const Stream stream(options.device());
  std::optional<Checkpoint> checkpoint;
  Checkpoint::Arrays arrays;
  const double seconds = time_once([&] {
    checkpoint = open_checkpoint(options.path, options);
    Progress progress("loading");
    LoadOptions loading = options.loading;
    loading.progress = progress.callback();
    arrays = checkpoint->load(stream, loading);
    stream.synchronize();
  });
  const std::size_t peak = peak_memory();
  const std::vector<TensorInfo> tensors = checkpoint->tensors(options.loading);
  const std::size_t bytes = total_bytes(tensors);
  const std::size_t fallbacks = memory_stats(stream.device()).staging_fallbacks;
  const ReadStats reads = checkpoint->read_stats();
  warn_of_unscaled_weights(*checkpoint, options.loading);
  warn_of_overflows(*checkpoint, arrays, options.loading);
  const Checksums checksums =
      options.verify ? verify(*checkpoint, arrays, stream, options.loading) : Checksums();

  if (options.json) {
    print_json({{"device", stream.device().name()},
                {"bytes", bytes},
                {"seconds", seconds},
                {"peak_memory", peak},
                {"staging_fallbacks", fallbacks},
                {"read",
                 {{"mode", to_string(options.loading.read)},
                  {"buffered_bytes", reads.buffered_bytes},
                  {"direct_bytes", reads.direct_bytes},
                  {"mapped_bytes", reads.mapped_bytes},
                  {"zero_copy_bytes", reads.zero_copy_bytes},
                  {"direct_fallbacks", reads.direct_fallbacks},
                  {"fetched_bytes", reads.fetched_bytes},
                  {"requests", reads.requests},
                  {"retries", reads.retries}}},
                {"verified", options.verify},
                {"tensors", tensors_to_json(tensors, checksums)}});
    return;
  }
  std::cout << fmt::format("loaded {} ({}) onto {} in {}: {}, with a peak of {} of host memory\n",
                           count_text(arrays.size(), "tensor"), size_text(bytes),
                           stream.device().name(), time_text(seconds), rate_text(bytes, seconds),
                           size_text(peak));
  for (const auto& [size, way] : {std::pair{reads.direct_bytes, "with direct I/O"},
                                  std::pair{reads.mapped_bytes, "from a mapping"},
                                  std::pair{reads.zero_copy_bytes, "in place, with no copy"}}) {
    if (size > 0) std::cout << fmt::format("read {} {}\n", size_text(size), way);
  }
  if (reads.requests > 0) {
    std::cout << fmt::format("fetched {} in {}, {} repeated\n", size_text(reads.fetched_bytes),
                             count_text(reads.requests, "request"), reads.retries);
  }
  if (reads.direct_fallbacks > 0) std::cout << "direct I/O was refused, so reads were buffered\n";
  if (fallbacks > 0) std::cout << "pinning was refused, so some went through pageable memory\n";
  if (options.verify) std::cout << "verified: every tensor read back matches the file\n";
}

}  // namespace ferry::cli
