#pragma once

#include <chrono>
#include <cstddef>

#include <ferry/load_options.hpp>

namespace ferry::cli {

/// A progress bar on standard error. It appears only on a terminal, and only if the work is long,
/// and is wiped when it is destroyed.
class Progress {
 public:
  explicit Progress(const char* label, std::size_t total = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(std::size_t amount) { reach(done_ + amount); }
  /// Returns a callback that sets the bar's position and total. It must not outlive the bar.
  [[nodiscard]] ProgressCallback callback();

 private:
  void reach(std::size_t done);

  const char* label_;
  std::size_t total_;
  std::size_t done_ = 0;
  bool on_terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace ferry::cli
