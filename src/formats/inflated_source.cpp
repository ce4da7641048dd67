#include "formats/inflated_source.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "base/checked.hpp"
#include "base/stop.hpp"
#include "formats/inflater.hpp"

namespace ferry::detail {
namespace {

/// A deflate stream can only be inflated in order. So the inflater's state is copied at this
/// interval on the first pass, and a later read resumes from the nearest copy. The copies take
/// about a hundredth of the member's size.
constexpr std::size_t restart_interval = 4 * MiB;
constexpr std::size_t inflate_step = 1 * MiB;

class InflatedSource final : public Source {
 public:
  InflatedSource(const File& archive, ZipMember member) noexcept
      : archive_(archive), member_(std::move(member)) {}

  std::uint64_t size() const override { return member_.size; }

  /// Asks for a whole tensor in one request where possible, so that threads read different members.
  SourceHints hints() const override {
    return {.request_size = 1024 * MiB, .largest_gap = restart_interval};
  }

  void read(std::span<const ReadRequest> requests, const StopToken& stop) const override {
    const std::lock_guard lock(mutex_);
    try {
      for (const auto& [offset, bytes] : requests) {
        seek(offset, stop);
        inflate_into(bytes, stop);
      }
    } catch (...) {
      current_.reset();
      throw;
    }
    // Free the inflater at the end or near the start: an archive may have very many members, and
    // getting this far again is cheap.
    if (current_ && (current_->produced() == size() || current_->produced() < 64 * KiB)) {
      current_.reset();
    }
  }

 private:
  void seek(std::uint64_t offset, const StopToken& stop) const {
    const std::size_t restart =
        std::min<std::uint64_t>(offset / restart_interval, restarts_.size());
    if (!current_ || current_->produced() > offset ||
        current_->produced() < restart * restart_interval) {
      restart == 0 ? current_.emplace() : current_.emplace(restarts_[restart - 1]);
    }
    std::vector<std::byte> skipped;
    while (current_->produced() < offset) {
      skipped.resize(std::min<std::uint64_t>(offset - current_->produced(), inflate_step));
      inflate_into(skipped, stop);
    }
  }

  void inflate_into(std::span<std::byte> bytes, const StopToken& stop) const {
    Inflater& inflater = *current_;
    std::vector<std::byte> buffer;
    std::span<const std::byte> input;
    while (!bytes.empty()) {
      check_not_stopped(stop);
      if (input.empty()) input = read_input(buffer, bytes.size(), stop);
      const std::size_t room = restart_interval - inflater.produced() % restart_interval;
      std::span<std::byte> output = bytes.first(std::min(bytes.size(), room));
      const std::uint64_t consumed = inflater.consumed();
      const std::uint64_t produced = inflater.produced();
      inflater.inflate(input, output);
      if (inflater.consumed() == consumed && inflater.produced() == produced) {
        fail(ErrorCode::BadFormat, "it inflates to ", produced, " bytes, not ", size());
      }
      bytes = bytes.subspan(inflater.produced() - produced);
      if (inflater.produced() == (restarts_.size() + 1) * restart_interval) {
        restarts_.push_back(inflater);
      }
    }
    if (inflater.produced() == size() && inflater.crc() != member_.crc) {
      fail(ErrorCode::BadFormat, "its CRC is wrong, so it is damaged; fetch the file again");
    }
  }

  /// Reads about enough compressed input into `buffer` to produce `wanted` bytes.
  std::span<const std::byte> read_input(std::vector<std::byte>& buffer, std::size_t wanted,
                                        const StopToken& stop) const {
    const std::uint64_t offset = member_.stored.begin + current_->consumed();
    const std::size_t step = archive_.local() ? inflate_step : restart_interval;
    buffer.resize(std::min<std::uint64_t>({wanted + KiB, step, member_.stored.end - offset}));
    const ReadRequest request{offset, buffer};
    if (!buffer.empty()) archive_.read({&request, 1}, stop);
    return buffer;
  }

  const File& archive_;
  const ZipMember member_;

  mutable std::mutex mutex_;  // Guards the two below.
  mutable std::optional<Inflater> current_;
  mutable std::deque<Inflater> restarts_;  // The state at the end of each interval.
};

}  // namespace

std::shared_ptr<Source> make_inflated_source(const File& archive, const ZipMember& member) {
  return std::make_shared<InflatedSource>(archive, member);
}

}  // namespace ferry::detail
