#include "transfer/file_pipeline.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <utility>
#include <vector>

#include "base/parking.hpp"
#include "base/thread_pool.hpp"
#include "kernels/kernels.hpp"
#include "transfer/chunk_reader.hpp"
#include "transfer/chunk_writer.hpp"

namespace ferry::detail {
namespace {

/// Keeps the first failure that any thread reports.
class FirstFailure {
 public:
  void note(Failure failure) noexcept {
    const std::lock_guard lock(lock_);
    if (!failure_) failure_ = std::move(failure);
  }
  [[nodiscard]] Failure get() const noexcept {
    const std::lock_guard lock(lock_);
    return failure_;
  }

 private:
  mutable SpinLock lock_;
  Failure failure_;
};

/// Calls `body(worker, item)` for each item, taking them in order, on up to `depth` threads. Each
/// thread has a worker of its own, from `make_worker`.
template <class Item, class MakeWorker, class Body>
void share_out(std::span<const Item> items, std::size_t depth, MakeWorker make_worker, Body body) {
  const std::size_t threads = std::min(depth, items.size());
  const bool fills_cores = threads >= worker_count();
  std::atomic<std::size_t> next = 0;
  ThreadPool::blocking().parallel_for(threads, threads, [&](std::size_t /*thread*/) {
    const kernels::SingleThreaded alone(fills_cores);
    auto worker = make_worker();
    for (std::size_t index = next++; index < items.size(); index = next++) {
      body(worker, items[index]);
    }
  });
}

std::size_t progress_bytes(const Chunk& chunk, const Chunk::Part& part) {
  if (part.decode) return part.decode->tile().nbytes();
  return part.move ? part.move->stored_bytes() : chunk.stored.size();
}

/// The state of one call of `read_tensors`.
class ReadPipeline {
 public:
  ReadPipeline(std::span<const FileRead> reads, const ReadSettings& settings, OnArrival arrived)
      : reads_(reads),
        settings_(settings),
        arrived_(arrived),
        chunks_(plan_chunks(reads, settings.mode)),
        tensors_(reads.size()),
        progress_(settings.progress, settings.stop, total_bytes()) {
    for (const Chunk& chunk : chunks_) {
      for (const Chunk::Part& part : chunk.parts) ++tensors_[part.read].parts_left;
    }
  }

  void run() {
    for (std::span<const Chunk> rest = chunks_; !rest.empty();) {
      const auto later = std::ranges::upper_bound(rest, rest.front().round, {}, &Chunk::round);
      const std::span round(rest.begin(), later);
      share_out(
          round, depth_for(round), [this] { return ChunkReader(settings_); },
          [this](ChunkReader& reader, const Chunk& chunk) { read(reader, chunk); });
      rest = rest.subspan(round.size());
    }
    for (const TensorProgress& tensor : tensors_) throw_if(tensor.failure.get());
  }

 private:
  struct TensorProgress {
    std::atomic<std::size_t> parts_left = 0;
    FirstFailure failure;
  };

  [[nodiscard]] std::size_t total_bytes() const {
    std::size_t total = 0;
    for (const Chunk& chunk : chunks_) {
      for (const Chunk::Part& part : chunk.parts) total += progress_bytes(chunk, part);
    }
    return total;
  }

  /// If reading several parts together fails, each is tried alone, so that a bad stretch of the
  /// file fails only its own tensors. The rest of a failed tensor is not read.
  void read(ChunkReader& reader, const Chunk& chunk) noexcept {
    const auto read_parts = [&](std::span<const Chunk::Part> parts) {
      progress_.check();
      if (const Chunk::Part& first = parts.front(); first.decode) {
        return reader.decode(chunk, *first.decode, reads_[first.read].kept);
      }
      reader.read(chunk, parts);
    };
    const auto read_unless_timed_out = [&](std::span<const Chunk::Part> parts) {
      if (!chunk.file->local()) throw_if(timed_out_.get());
      const Failure failure = attempt([&] { read_parts(parts); });
      if (failure && failure->error_number() == ETIMEDOUT) timed_out_.note(failure);
      throw_if(failure);
    };
    const bool all_read =
        chunk.parts.size() > 1 && !attempt([&] { read_unless_timed_out(chunk.parts); });
    for (const Chunk::Part& part : chunk.parts) {
      TensorProgress& tensor = tensors_[part.read];
      if (!tensor.failure.get()) {
        tensor.failure.note(attempt([&] {
          try {
            if (!all_read) read_unless_timed_out({&part, 1});
            progress_.advance(progress_bytes(chunk, part));
          } catch (const Error& error) {
            fail_again(error, "load: tensor ", quote(reads_[part.read].name), ": ", error.what());
          }
        }));
      }
      if (--tensor.parts_left == 0) arrived_(part.read, tensor.failure.get());
    }
  }

  const std::span<const FileRead> reads_;
  const ReadSettings& settings_;
  const OnArrival arrived_;
  const std::vector<Chunk> chunks_;
  std::vector<TensorProgress> tensors_;
  ProgressTracker progress_;
  // Once a request has timed out, later remote chunks fail at once instead of each waiting as long.
  FirstFailure timed_out_;
};

}  // namespace

void read_tensors(std::span<const FileRead> reads, const ReadSettings& settings,
                  OnArrival arrived) {
  ReadPipeline(reads, settings, arrived).run();
}

void read_tensors(std::span<const FileRead> reads, const ReadSettings& settings) {
  read_tensors(reads, settings, [](std::size_t /*index*/, const Failure& /*failure*/) {});
}

void write_tensors(const Sink& sink, std::span<const FileMove> moves, ProgressTracker& progress) {
  const std::vector<FileMove> chunks = ChunkWriter::plan(moves);
  const std::vector<std::span<const FileMove>> batches = ChunkWriter::batch(chunks);
  FirstFailure failure;
  // Direct writes leave the threads asleep, so it takes more of them to keep the disk busy.
  const std::size_t depth = sink.prefers_alignment() ? direct_io_depth(0) : file_thread_count();
  share_out(
      std::span(batches), depth, [&] { return ChunkWriter(sink); },
      [&](ChunkWriter& writer, std::span<const FileMove> batch) {
        if (failure.get()) return;
        failure.note(attempt([&] {
          progress.check();
          writer.write(batch);
          progress.advance(batch.back().stored().end - batch.front().stored().begin);
        }));
      });
  throw_if(failure.get());
}

void write_tensors(const Sink& sink, std::span<const FileMove> moves) {
  const ProgressCallback no_progress;
  const StopToken no_stop;
  ProgressTracker progress(no_progress, no_stop, 0);
  write_tensors(sink, moves, progress);
}

}  // namespace ferry::detail
