#include <chrono>
#include <optional>
#include <utility>

#include <ferry/save.hpp>

#include "checkpoint/atomic_save.hpp"
#include "checkpoint/pending_saves.hpp"
#include "checkpoint/save_folder.hpp"
#include "checkpoint/save_plan.hpp"
#include "checkpoint/save_target.hpp"
#include "checkpoint/snapshot.hpp"
#include "remote/location.hpp"
#include "runtime/internal.hpp"
#include "runtime/registry.hpp"
#include "runtime/timeline.hpp"
#include "runtime/wait_graph.hpp"
#include "transfer/copy.hpp"
#include "transfer/file_pipeline.hpp"
#include "transfer/operand.hpp"
#include "transfer/task.hpp"

namespace ferry {

using namespace detail;

namespace {

namespace fs = std::filesystem;

std::vector<FileMove> moves_for(const SavePlan::Shard& shard, const NamedViews& tensors) {
  std::vector<FileMove> moves;
  moves.reserve(shard.placements.size());
  for (const auto& [index, offset] : shard.placements) {
    const BufferView& view = tensors[index].second;
    const BufferView stored = stored_view(*view.dtype(), layout_of("save", view).shape);
    auto move = FileMove::to_file("save", stored, offset, view);
    if (move) moves.push_back(std::move(*move));
  }
  return moves;
}

/// One save, in three steps: `wait_for_earlier_saves`, `write` and `commit`. The caller of `write`
/// must keep the tensors alive and unchanged until it returns.
class SaveJob {
 public:
  SaveJob(SaveTarget target, SavePlan plan, const NamedViews& tensors, SaveOptions options)
      : target_(std::move(target)),
        plan_(std::move(plan)),
        options_(std::move(options)),
        progress_(options_.progress, options_.stop, plan_.total_size),
        earlier_saves_(pending_saves_to(target_.identity)) {
    for (const SavePlan::Shard& shard : plan_.shards) moves_.push_back(moves_for(shard, tensors));
  }

  /// Throws `InvalidState` in a task that one of the saves is ordered after.
  void wait_for_earlier_saves() {
    for (const auto& earlier : std::exchange(earlier_saves_, {})) {
      std::optional<BlockedTask> blocked;
      if (const Operation* task = Operation::current()) blocked.emplace(*task, *earlier);
      while (!earlier->wait(Clock::now() + std::chrono::milliseconds(10))) progress_.check();
    }
  }

  void write() {
    if (!target_.folder.empty()) prepare_folder_for(target_.file);
    files_.emplace(target_.file, plan_.shards.size(), target_.indexed, options_);
    for (std::size_t i = 0; i < plan_.shards.size(); ++i) {
      const Sink& file = files_->next_file(plan_.shards[i].file_size);
      file.write(0, std::as_bytes(std::span(plan_.shards[i].header)));
      write_tensors(file, moves_[i], progress_);
    }
  }

  void commit() {
    files_->finish_file();
    progress_.check();
    files_->commit(std::move(plan_.index), plan_.total_size);
  }

 private:
  const SaveTarget target_;
  SavePlan plan_;
  const SaveOptions options_;
  ProgressTracker progress_;
  std::vector<std::shared_ptr<Operation>> earlier_saves_;
  std::vector<std::vector<FileMove>> moves_;  // For each shard.
  std::optional<AtomicSave> files_;
};

template <class Function>
auto with_save_context(Function function) {
  try {
    return function();
  } catch (const Error& error) {
    fail_again(error, "save: ", error.what());
  }
}

void declare_reads(Operation& operation, const NamedViews& tensors) {
  for (const auto& [name, view] : tensors) operation.declare(read_access("save", "source", view));
}

/// Runs `write` after the stream's earlier work, as a reader of `tensors`, and waits for it.
void write_now(const NamedViews& tensors, const Stream& stream, Stream::Task write) {
  Timeline timeline(host_device());
  const auto operation = make_blocking("save", timeline, std::move(write));
  declare_reads(*operation, tensors);
  const std::shared_ptr<Operation> earlier = Internal::timeline(stream).record();
  run_now(timeline, operation, {&earlier, 1});
}

}  // namespace

void save(const fs::path& path, const NamedViews& tensors, const Stream& stream,
          const SaveOptions& options) {
  with_save_context([&] {
    SaveJob job({path, options}, {tensors, options}, tensors, options);
    job.wait_for_earlier_saves();
    write_now(tensors, stream, [&] {
      job.write();
      job.commit();
    });
  });
}

void serialize(const NamedViews& tensors, const std::function<std::byte*(std::size_t)>& allocate,
               const Stream& stream, const SaveOptions& options) {
  with_save_context([&] {
    SaveOptions of_one_file = options;
    of_one_file.only_this_file = true;
    const SavePlan plan(tensors, of_one_file);
    const SavePlan::Shard& file = plan.shards.front();
    const std::vector<FileMove> moves = moves_for(file, tensors);
    std::byte* const memory = allocate(file.file_size);
    if (memory == nullptr) fail(ErrorCode::OutOfMemory, "no room for ", file.file_size, " bytes");
    const MemorySink sink(memory);
    ProgressTracker progress(options.progress, options.stop, plan.total_size);
    write_now(tensors, stream, [&] {
      sink.write(0, std::as_bytes(std::span(file.header)));
      write_tensors(sink, moves, progress);
    });
  });
}

PendingSave save_async(const fs::path& path, const NamedViews& tensors, const Stream& stream,
                       const SaveOptions& options) {
  return with_save_context([&] {
    std::error_code no_working_folder;  // The working folder may change before the save runs.
    const SaveTarget target(has_scheme(path) ? path : fs::absolute(path, no_working_folder),
                            options);
    SavePlan plan(tensors, options);
    const std::optional<Snapshot> snapshot = Snapshot::try_allocate(tensors);
    const NamedViews& written = snapshot ? snapshot->copies() : tensors;

    // Only the two operations own the job, so a failed save has removed its files by the time that
    // they complete.
    auto job = std::make_shared<SaveJob>(target, std::move(plan), written, options);
    Timeline background(host_device());
    const auto write = make_blocking("save", background, [job] {
      with_save_context([&] {
        job->wait_for_earlier_saves();
        job->write();
      });
    });
    const auto commit = make_blocking("commit", background, [job = std::move(job)] {
      with_save_context([&] { job->commit(); });
    });
    declare_reads(*write, written);

    Timeline& timeline = Internal::timeline(stream);
    std::shared_ptr<Operation> before_write = timeline.record();
    if (snapshot) before_write = snapshot->capture(tensors, before_write);
    background.accept(write, {&before_write, 1});
    background.start(write);
    const Event completion = background.submit(commit);
    add_pending_save(target.identity, commit);

    const std::shared_ptr<Operation>& captured = snapshot ? before_write : write;
    timeline.order_after(*captured);
    return PendingSave{Internal::make<Event>(captured), completion};
  });
}

std::string to_string(const PendingSave& save) {
  return concat("PendingSave(captured: ", save.captured.status(),
                ", completion: ", save.completion.status(), ')');
}

std::string to_string(const SaveOptions& options) {
  return concat(
      "SaveOptions(",
      options.max_shard_size ? concat("shards of ", *options.max_shard_size, " bytes") : "one file",
      ", ", options.metadata.size(), " metadata entries)");
}

}  // namespace ferry
