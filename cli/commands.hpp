#pragma once

#include <optional>
#include <string>

#include <ferry/checkpoint.hpp>
#include <ferry/device.hpp>
#include <ferry/pager.hpp>

#include "names.hpp"

namespace ferry::cli {

/// The values of all commands' arguments. Each command reads only its own.
struct Options {
  bool json = false;
  bool verify = false;
  bool sort = false;
  std::string path;
  std::string other_path;
  std::string destination;
  std::string trace;
  std::optional<Device> chosen_device;
  OpenOptions opening;
  LoadOptions loading;
  PagerOptions paging;
  std::size_t passes = 2;
  NameFilter only;
  std::optional<std::size_t> max_shard_size;
  double atol = 0;
  double rtol = 0;

  [[nodiscard]] Device device() const { return chosen_device ? *chosen_device : Device::best(); }
};

/// Opens a checkpoint as the options say, and prints its warnings.
Checkpoint open_checkpoint(const std::string& path, const Options& options);

/// Each of these runs one command and prints its report, or throws.
void demo(const Options& options);
void list_devices(const Options& options);
void inspect(const Options& options);
void load(const Options& options);
void page(const Options& options);
void convert(const Options& options);
void bench(const Options& options);
/// Runs `ferry diff`, and returns whether the two checkpoints match.
bool diff(const Options& options);

}  // namespace ferry::cli
