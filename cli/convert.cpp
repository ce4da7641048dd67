#include <algorithm>
#include <iostream>
#include <stdexcept>

#include <fmt/format.h>

#include <ferry/convert.hpp>

#include "commands.hpp"
#include "measure.hpp"
#include "progress.hpp"
#include "report.hpp"
#include "signals.hpp"

namespace ferry::cli {
namespace {

std::vector<std::string> names_for(const Checkpoint& source, const Options& options) {
  std::vector<std::string> names;
  const LoadOptions listing{.dequantize = options.loading.dequantize};
  for (const TensorInfo& tensor : filtered(source.tensors(listing), options.only)) {
    names.push_back(tensor.name);
  }
  if (names.empty()) throw std::runtime_error("convert: --only matches no tensor's name");
  return names;
}

std::vector<std::string> as_text(const std::vector<std::filesystem::path>& paths) {
  return {paths.begin(), paths.end()};
}

}  // namespace

void convert(const Options& options) {
  const Checkpoint source = open_checkpoint(options.path, options);
  ConvertOptions converting{.dtype = options.loading.dtype,
                            .dequantize = options.loading.dequantize,
                            .max_shard_size = options.max_shard_size,
                            .stop = DeferredSignals::stop_token()};
  if (options.only) converting.names = names_for(source, options);
  ConvertResult result;
  const double seconds = time_once([&] {
    const DeferredSignals signals;
    Progress progress("converting");
    converting.progress = progress.callback();
    result = ferry::convert(source, options.destination, converting);
  });
  std::ranges::for_each(result.warnings, warn);

  const std::size_t bytes = total_bytes(result.tensors);
  if (options.json) {
    print_json({{"path", result.path.native()},
                {"bytes", bytes},
                {"seconds", seconds},
                {"peak_memory", peak_memory()},
                {"files", as_text(result.files)},
                {"copied_files", as_text(result.copied_files)},
                {"warnings", result.warnings},
                {"tensors", tensors_to_json(result.tensors)}});
    return;
  }
  std::cout << fmt::format("wrote {} ({}) in {} to {} in {}, with a peak of {} of host memory\n",
                           count_text(result.tensors.size(), "tensor"), size_text(bytes),
                           count_text(result.files.size(), "file"), printable(result.path.native()),
                           time_text(seconds), size_text(peak_memory()));
  for (const std::filesystem::path& path : result.copied_files) {
    std::cout << "copied " << printable(path.native()) << '\n';
  }
}

}  // namespace ferry::cli
