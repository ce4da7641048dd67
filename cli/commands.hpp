#pragma once

#include <optional>
#include <string>

#include <ferry/checkpoint.hpp>
#include <ferry/device.hpp>
#include <ferry/pager.hpp>

namespace ferry::cli {

struct Options {
  bool json = false;
  bool verify = false;
  std::string path;
  std::string trace;
  std::optional<Device> chosen_device;
  OpenOptions opening;
  LoadOptions loading;
  PagerOptions paging;
  std::size_t passes = 2;

  [[nodiscard]] Device device() const { return chosen_device ? *chosen_device : Device::best(); }
};

/// Opens a checkpoint as the options say, and prints its warnings.
Checkpoint open_checkpoint(const std::string& path, const Options& options);

/// Each prints its report, or throws.
void demo(const Options& options);
void list_devices(const Options& options);
void inspect(const Options& options);
void load(const Options& options);
void page(const Options& options);
void bench(const Options& options);

}  // namespace ferry::cli
