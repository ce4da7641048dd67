#include "checkpoint/reader.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "base/dtype.hpp"
#include "base/pages.hpp"
#include "base/parking.hpp"
#include "checkpoint/file_move.hpp"
#include "checkpoint/supervisor.hpp"
#include "kernels/kernels.hpp"
#include "kernels/thread_pool.hpp"
#include "runtime/internal.hpp"
#include "runtime/storage.hpp"
#include "transfer/staging.hpp"

namespace ferry::detail {
namespace {

/// Leaves room in a slot to align it, and to round both ends of a direct read outwards. A larger
/// slot would lie partly on small pages, which a disk fills at a third of the speed.
constexpr std::size_t piece_size = staging_slot_size - 3 * direct_alignment;

enum class Way : std::uint8_t {
  Buffered,  ///< All that lies between a piece's first byte and its last.
  RunByRun,
  Direct,
  Mapped,
};

struct Portion {
  std::size_t read;
  std::optional<Move> move;  // An empty tensor has one empty piece, to arrive like any other.
  Way way = Way::Buffered;
};

struct Tally {
  std::atomic<std::size_t> pieces_left = 0;
  SpinLock lock;  // Guards `failure`.
  Failure failure;
};

std::size_t stored_bytes(const std::optional<Move>& move) {
  return move ? move->elements() * element_size(move->src.dtype) : 0;
}

/// Whether a slice has gaps that are worth a system call each to leave unread.
bool has_wide_gaps(const Move& move) {
  const Move footprint = move.footprint(Side::Src);
  const std::size_t runs = footprint.elements() / footprint.run_length();
  return runs > 1 &&
         (stored_bytes(move) / runs >= 256 || move.reach(Side::Src).size() / runs >= 4 * KiB);
}

/// Cuts tensors into pieces, and chooses the way in which each is read.
class Cutter {
 public:
  Cutter(std::span<const Read> reads, ReadMode mode) : mode_(mode) {
    for (std::size_t i = 0; i < reads.size(); ++i) cut(i, reads[i]);
  }

  std::vector<Portion> take() && { return std::move(pieces_); }

 private:
  void cut(std::size_t index, const Read& read) {
    if (!read.move) return pieces_.push_back({index});
    const Move& whole = *read.move;
    const Way way = way_for(whole);
    // Small tensors are better served by read-ahead.
    const bool may_go_direct = mode_ == ReadMode::Auto && way == Way::Buffered &&
                               whole.reach(Side::Src).size() >= 512 * KiB;
    const auto add = [&](Move piece) {
      const bool direct = may_go_direct && gains_from_direct(*read.file, piece.reach(Side::Src));
      pieces_.push_back({index, std::move(piece), direct ? Way::Direct : way});
    };
    if (whole.is_plain()) return cut_plain(whole, way, add);
    const auto fits = [way](const Move& piece) {
      return piece.widest_bytes() <= piece_size &&
             (way == Way::RunByRun || piece.reach(Side::Src).size() <= piece_size);
    };
    whole.for_each_chunk(fits, false, true, add);
  }

  Way way_for(const Move& move) const {
    if (mode_ == ReadMode::Direct) return Way::Direct;
    if (mode_ == ReadMode::Mapped) return Way::Mapped;
    return !move.is_plain() && has_wide_gaps(move) ? Way::RunByRun : Way::Buffered;
  }

  /// In host memory, cuts fall between huge pages, so that two threads do not both fault one in.
  /// Mapping has a price for each piece, and needs no slot there, so its pieces are larger.
  static void cut_plain(const Move& whole, Way way, FunctionRef<void(Move)> add) {
    const Storage& dst = *whole.dst.storage;
    std::size_t skew = 0;
    std::size_t step = piece_size;
    if (dst.host_visible()) {
      skew = reinterpret_cast<std::uintptr_t>(dst.host()) + whole.dst.offset;
      step = way == Way::Mapped ? 2 * huge_page_size : huge_page_size;
    }
    for (std::size_t at = 0, end = whole.widest_bytes(); at < end;) {
      const std::size_t size = std::min(end - at, step - (skew + at) % step);
      add({{&dst, whole.dst.offset + at, DType::U8},
           {nullptr, whole.src.offset + at, DType::U8},
           {{as_signed(size), 1, 1}}});
      at += size;
    }
  }

  bool gains_from_direct(const File& file, const Range& stored) {
    if (std::exchange(probed_, &file) != &file) probe_.emplace(file);
    return probe_->gains_from_direct(stored.begin, stored.size());
  }

  ReadMode mode_;
  std::vector<Portion> pieces_;
  const File* probed_ = nullptr;
  std::optional<File::CacheProbe> probe_;
};

/// Brings one piece from its file to its destination.
class Carrier {
 public:
  Carrier(const File& file, const Move& move)
      : reader_(file), move_(move), stored_(move.reach(Side::Src)) {}

  void carry(Way way) {
    const bool done = way == Way::Direct ? read_direct() : way == Way::Mapped && copy_mapped();
    if (!done) way == Way::RunByRun ? read_runs() : read_buffered();
    reader_.check_unchanged();
  }

 private:
  bool copy_mapped() {
    const std::shared_ptr<const std::byte> bytes = reader_.map(stored_.begin, stored_.size());
    if (bytes) deliver(*Internal::storage(BufferView::wrap(bytes.get(), stored_.size())), 0);
    return bytes != nullptr;
  }

  bool read_direct() {
    const std::size_t padding = -reinterpret_cast<std::uintptr_t>(slot().host()) % direct_alignment;
    const std::optional<std::size_t> start = reader_.read_direct(
        stored_.begin, stored_.size(), {slot().host() + padding, staging_slot_size - padding});
    if (start) deliver(slot(), padding + *start);
    return start.has_value();
  }

  void read_buffered() {
    const Storage& dst = *move_.dst.storage;
    if (move_.is_plain() && dst.host_visible()) {
      return reader_.read(stored_.begin, {dst.host() + move_.dst.offset, stored_.size()});
    }
    reader_.read(stored_.begin, {slot().host(), stored_.size()});
    deliver(slot(), 0);
  }

  void read_runs() {
    Detour legs = detour(move_, Side::Src, slot(), move_.src.dtype);
    const Move& near = legs.near;
    near.for_each_run([&](const backend::Run& run) {
      reader_.read(near.src.offset + as_size(run.src_offset),
                   {slot().host() + near.dst.offset + run.dst_offset, run.size});
    });
    run_piece(std::move(legs.far));
  }

  /// `source` has the stored bytes, from `offset` on.
  void deliver(const Storage& source, std::size_t offset) const {
    Move rest = move_;
    rest.src = {&source, offset + (move_.src.offset - stored_.begin), move_.src.dtype};
    run_piece(std::move(rest));
  }

  /// Always a whole one, so that the pool can reuse it for a piece of any size.
  const Storage& slot() {
    if (!slot_) slot_ = Storage::allocate_staging(move_.dst.storage->device(), staging_slot_size);
    return *slot_;
  }

  const File::Reader reader_;
  const Move& move_;
  const Range stored_;
  std::shared_ptr<Storage> slot_;
};

std::size_t thread_count_for(std::span<const Portion> pieces) {
  const auto direct = as_size(std::ranges::count(pieces, Way::Direct, &Portion::way));
  return direct > pieces.size() / 2 ? direct_read_depth() : file_thread_count();
}

void read_pieces(std::span<const Read> reads, const ReadSettings& settings, bool in_turn,
                 FunctionRef<void(std::size_t, const Failure&)> arrived) {
  const std::vector<Portion> pieces = Cutter(reads, settings.mode).take();
  std::vector<Tally> tallies(reads.size());
  std::size_t total = 0;
  for (const Read& read : reads) total += stored_bytes(read.move);
  for (const Portion& piece : pieces) ++tallies[piece.read].pieces_left;
  Supervisor supervisor(settings.progress, settings.stop, total);

  const std::size_t threads = in_turn ? 1 : thread_count_for(pieces);
  ThreadPool::blocking().parallel_for(pieces.size(), threads, [&](std::size_t index) {
    const kernels::SingleThreaded alone(std::min(threads, pieces.size()) >= worker_count());
    const Portion& piece = pieces[index];
    const Read& read = reads[piece.read];
    Failure failure = attempt([&] {
      try {
        supervisor.check();
        if (piece.move) Carrier(*read.file, *piece.move).carry(piece.way);
        supervisor.advance(stored_bytes(piece.move));
      } catch (const Error& error) {
        fail(error.code(), "load: tensor ", quote(read.name), ": ", error.what());
      }
    });
    Tally& tally = tallies[piece.read];
    if (const std::lock_guard lock(tally.lock); !tally.failure) {
      tally.failure = std::move(failure);
    }
    if (--tally.pieces_left == 0) arrived(piece.read, tally.failure);
  });
  for (const Tally& tally : tallies) throw_if(tally.failure);
}

}  // namespace

void read_tensors(std::span<const Read> reads, const ReadSettings& settings,
                  FunctionRef<void(std::size_t, const Failure&)> arrived) {
  read_pieces(reads, settings, false, arrived);
}

void read_tensors(std::span<const Read> reads, const ReadSettings& settings, bool may_overlap) {
  read_pieces(reads, settings, may_overlap,
              [](std::size_t /*index*/, const Failure& /*failure*/) {});
}

}  // namespace ferry::detail
