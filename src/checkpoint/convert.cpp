#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <ferry/convert.hpp>

#include "checkpoint/atomic_save.hpp"
#include "checkpoint/model_files.hpp"
#include "checkpoint/model_names.hpp"
#include "checkpoint/overflow.hpp"
#include "checkpoint/piece_reader.hpp"
#include "checkpoint/save_folder.hpp"
#include "checkpoint/save_plan.hpp"
#include "checkpoint/save_target.hpp"
#include "checkpoint/selection.hpp"
#include "formats/safetensors.hpp"
#include "runtime/internal.hpp"
#include "transfer/file_pipeline.hpp"

namespace ferry {

using namespace detail;

namespace {

namespace fs = std::filesystem;

SaveTarget target_for(const Catalog& source, const fs::path& destination) {
  const std::string& name = destination.native();
  const bool is_file = name.ends_with(safetensors_extension) || name.ends_with(plain_index_ending);
  if (std::error_code absent;
      ends_with_any(name, unwritable_endings) && !fs::is_directory(name, absent)) {
    fail_on(destination, ErrorCode::Unsupported,
            "only safetensors can be written; name a .safetensors file or a folder");
  }
  SaveTarget target(is_file ? destination : destination / "", {});
  if (!target.folder.empty()) target.file.replace_filename(usual_name_for(source.path));
  return target;
}

/// One call of `convert`.
class Conversion {
 public:
  Conversion(const Checkpoint& source, const fs::path& destination, const ConvertOptions& options)
      : source_(source),
        catalog_(*Internal::catalog(source)),
        options_(options),
        target_(target_for(catalog_, destination)) {
    choose_tensors();
  }

  ConvertResult run() && {
    const SaveOptions saving{
        .max_shard_size = options_.max_shard_size, .metadata = metadata(), .stop = options_.stop};
    SavePlan plan(written_, saving);
    ProgressTracker progress(options_.progress, options_.stop, plan.total_size);

    const NewFolder folder(target_.folder);
    if (!target_.folder.empty()) prepare_folder_for(target_.file);
    AtomicSave files(target_.file, plan.shards.size(), target_.indexed, saving);
    check_source_not_replaced(files);
    std::optional<ModelFiles> small_files;
    if (catalog_.owns_folder && !target_.folder.empty()) {
      small_files.emplace(catalog_, target_.folder, options_, result_.warnings);
    }
    for (const SavePlan::Shard& shard : plan.shards) {
      write(shard, files.next_file(shard.file_size), progress);
    }
    files.finish_file();
    warn_of_overflows();
    progress.check();

    files.commit(std::move(plan.index), plan.total_size);
    if (small_files) result_.copied_files = small_files->commit();
    const Checkpoint converted = Checkpoint::open(files.path());
    warn_if_config_is_needed(*Internal::catalog(converted));
    result_.path = files.path();
    result_.tensors = converted.tensors();
    result_.files = converted.files();
    return std::move(result_);
  }

 private:
  /// The requested names, plus the scales and other parts of any quantised tensor among them. Codes
  /// that were written without their scales would be mistaken for weights.
  [[nodiscard]] std::optional<std::vector<std::string>> names_with_parts() const {
    if (!options_.names || options_.dequantize) return options_.names;
    std::vector<std::string> names = *options_.names;
    std::set<const TensorInfo*> named;
    for (const std::string& name : names) named.insert(&catalog_.tensor(name));
    for (const TensorInfo& tensor : source_.tensors()) {
      if (named.contains(catalog_.decoded.codes_for_part(tensor))) names.push_back(tensor.name);
    }
    return names;
  }

  void choose_tensors() {
    if (!options_.names) source_.check_complete();
    const LoadOptions loading{
        .names = names_with_parts(), .dtype = options_.dtype, .dequantize = options_.dequantize};
    std::vector<std::string> not_cast;
    for (const Selection& selection : select(catalog_, loading)) {
      const TensorInfo& tensor = selection.tensor();
      if (tensor.block_elements > 1) {
        fail(ErrorCode::Unsupported, "tensor ", quote(tensor.name), " is ", tensor.dtype_name,
             ", which safetensors cannot hold; decode it with dequantize");
      }
      // Codes are not cast: the result would look like weights, but would lack the scales.
      const bool stays_quantised =
          !options_.dequantize && catalog_.decoded.codes_for_part(tensor) != nullptr;
      if (stays_quantised && options_.dtype) not_cast.push_back(tensor.name);
      read_.push_back(&tensor);
      written_.push_back(stays_quantised ? tensor : selection.info());
    }
    if (not_cast.empty()) return;
    result_.warnings.push_back(concat("quantised weights and their scales were not cast: ",
                                      some_of(not_cast), "; decode them with dequantize"));
  }

  Checkpoint::Metadata metadata() {
    Checkpoint::Metadata metadata = source_.metadata();
    std::vector<std::string> dropped;
    std::erase_if(metadata, [&](const auto& entry) {
      if (is_utf8(entry.first) && is_utf8(entry.second)) return false;
      dropped.push_back(entry.first);
      return true;
    });
    if (!dropped.empty()) {
      result_.warnings.push_back("metadata that is not UTF-8 was left out: " + some_of(dropped));
    }
    // Older releases of transformers refuse a model that has no "format" entry.
    if (!target_.folder.empty()) metadata.try_emplace("format", "pt");
    return metadata;
  }

  void check_source_not_replaced(const AtomicSave& files) const {
    if (catalog_.local_path.empty()) return;
    std::vector<fs::path> inputs{catalog_.path};
    inputs.insert(inputs.end(), catalog_.paths.begin(), catalog_.paths.end());
    if (const fs::path* input = files.first_replaced(inputs)) {
      fail_on(*input, ErrorCode::InvalidArgument,
              "it is being read, and would be replaced; convert to another name or folder");
    }
    // In the source's own folder, an existing file with the default name is likely to be the
    // model's main weights, as when a variant is converted. It must not be replaced.
    std::error_code absent;
    if (!fs::equivalent(target_.folder, catalog_.local_path.parent_path(), absent)) return;
    for (const fs::path& old :
         {target_.file, fs::path(concat(target_.file.native(), index_suffix))}) {
      if (!fs::exists(old, absent)) continue;
      fail_on(old, ErrorCode::InvalidArgument,
              "the source's own folder has this already; name the file to write");
    }
  }

  void write(const SavePlan::Shard& shard, const Sink& file, ProgressTracker& progress) {
    std::vector<TensorInfo> tensors;
    tensors.reserve(shard.placements.size());
    for (const auto& placement : shard.placements) tensors.push_back(written_[placement.tensor]);
    PieceReader reader(source_, std::move(tensors), options_.dequantize, options_.stop);

    file.write(0, std::as_bytes(std::span(shard.header)));
    for (auto batch = reader.next_batch(); !batch.empty(); batch = reader.next_batch()) {
      std::vector<FileMove> moves;
      for (const TensorPiece& piece : batch) {
        const auto& [tensor, start] = shard.placements[piece.tensor];
        const DType dtype = written_[tensor].dtype;
        const std::uint64_t offset = start + byte_size({piece.first_element}, dtype);
        const BufferView stored = stored_view(dtype, piece.view.shape().value());
        moves.push_back(FileMove::to_file("convert", stored, offset, piece.view).value());
        if (may_have_overflowed(read_[tensor]->dtype, piece.view)) may_overflow_.insert(tensor);
      }
      write_tensors(file, moves, progress);
    }
  }

  void warn_of_overflows() {
    for (const std::size_t tensor : may_overflow_) {
      std::string warning = describe_overflow(source_, *read_[tensor], written_[tensor].dtype,
                                              options_.dequantize, options_.stop);
      if (!warning.empty()) result_.warnings.push_back(std::move(warning));
    }
  }

  void warn_if_config_is_needed(const Catalog& converted) {
    const auto decodes = [](const Catalog& catalog, const TensorInfo& codes) {
      const DecodedTensor* decoded = catalog.decoded.with_codes(codes);
      return decoded != nullptr && !decoded->failure;
    };
    for (const TensorInfo* tensor : read_) {
      if (!decodes(catalog_, *tensor) || decodes(converted, converted.tensor(tensor->name)))
        continue;
      return result_.warnings.push_back(
          concat("quantised weights such as ", quote(tensor->name), " cannot be decoded without ",
                 "the source's config; copy it beside them, or convert a folder to a folder"));
    }
  }

  const Checkpoint& source_;
  const Catalog& catalog_;
  const ConvertOptions& options_;
  const SaveTarget target_;

  std::vector<const TensorInfo*> read_;  // Each tensor as it is stored, or as it decodes.
  std::vector<TensorInfo> written_;      // The same tensors after any cast.
  std::set<std::size_t> may_overflow_;   // Indices of tensors whose cast may have overflowed.
  ConvertResult result_;
};

}  // namespace

ConvertResult convert(const Checkpoint& source, const fs::path& destination,
                      const ConvertOptions& options) {
  try {
    return Conversion(source, destination, options).run();
  } catch (const Error& error) {
    fail_again(error, "convert: ", error.what());
  }
}

ConvertResult convert(const fs::path& source, const fs::path& destination,
                      const ConvertOptions& options) {
  const Checkpoint opened = Checkpoint::open(source, {.stop = options.stop});
  ConvertResult result = convert(opened, destination, options);
  result.warnings.insert(result.warnings.begin(), opened.warnings().begin(),
                         opened.warnings().end());
  return result;
}

std::string to_string(const ConvertOptions& options) {
  return concat("ConvertOptions(", options.names ? concat(options.names->size()) : "all",
                " tensors, ", options.dtype ? to_string(*options.dtype) : "as stored",
                options.dequantize ? ", dequantized)" : ")");
}

std::string to_string(const ConvertResult& result) {
  return concat("ConvertResult(", quote(result.path.native()), ", ", result.tensors.size(),
                " tensors, ", result.warnings.size(), " warnings)");
}

}  // namespace ferry
