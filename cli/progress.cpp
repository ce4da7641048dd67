#include "progress.hpp"

#include <iostream>
#include <string>

#include <unistd.h>

namespace ferry::cli {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

Progress::Progress(const char* label, std::size_t total)
    : label_(label),
      total_(total),
      on_terminal_(isatty(STDERR_FILENO) != 0),
      next_draw_(Clock::now() + 300ms) {}

Progress::~Progress() {
  if (drawn_) std::cerr << "\r\x1b[K";
}

ProgressCallback Progress::callback() {
  return [this](std::size_t done, std::size_t total) {
    total_ = total;
    reach(done);
  };
}

void Progress::reach(std::size_t done) {
  done_ = done;
  if (!on_terminal_ || total_ == 0 || Clock::now() < next_draw_) return;
  constexpr std::size_t width = 30;
  const std::size_t filled = done_ * width / total_;
  std::cerr << '\r' << label_ << " [" << std::string(filled, '#')
            << std::string(width - filled, '.') << "] " << done_ * 100 / total_ << '%';
  drawn_ = true;
  next_draw_ = Clock::now() + 100ms;
}

}  // namespace ferry::cli
