#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/array.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/load_options.hpp>
#include <ferry/metadata_value.hpp>
#include <ferry/named_views.hpp>
#include <ferry/source.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// Describes one tensor of a checkpoint.
struct TensorInfo {
  std::string name;        ///< The tensor's name in the checkpoint.
  DType dtype;             ///< The type of the elements, or `U8` for GGUF's quantised types.
  std::string dtype_name;  ///< The type as the format spells it, such as "F8_E4M3" or "Q4_K".
  Shape shape;             ///< The extents, in elements and outermost first.
  std::size_t nbytes;      ///< The size in bytes.
  std::size_t file;        ///< The index of the tensor's file in `Checkpoint::files()`.
  std::uint64_t offset;    ///< Where the tensor's bytes start in that file.
  /// The number of elements in one block, which is above 1 only for GGUF's quantised types. Unless
  /// it is dequantised, such a tensor loads as its raw blocks, in an array whose last axis counts
  /// bytes.
  std::size_t block_elements = 1;
  /// The quantisation scheme that the tensor belongs to, such as "Q4_K", "fp8-block" or "gptq". It
  /// is empty for a plain tensor, and for one that has been dequantised.
  std::string encoding = {};
  /// Whether the bytes at `offset` are exactly the tensor's contents. They are not if the tensor is
  /// stored strided, big-endian or compressed, or is dequantised.
  bool verbatim = true;
};

/// How many bytes a checkpoint has read so far, by each `ReadMode` and from any server.
struct ReadStats {
  std::size_t buffered_bytes = 0;  ///< The bytes read through the page cache, or from a `Source`.
  std::size_t direct_bytes = 0;    ///< The bytes read by direct I/O.
  std::size_t mapped_bytes = 0;    ///< The bytes copied from a mapping.
  /// The number of files that refused direct I/O, and were read through the page cache instead.
  std::size_t direct_fallbacks = 0;
  std::size_t zero_copy_bytes = 0;  ///< The bytes used in place in a mapping.
  /// For a URL, the bytes of all the server's replies, including those that `open` needed.
  std::size_t fetched_bytes = 0;
  std::size_t requests = 0;  ///< For a URL, the number of requests that were sent.
  std::size_t retries = 0;   ///< How many of those requests repeated one that had failed.

  friend bool operator==(const ReadStats&, const ReadStats&) = default;
};

/// The options of `Checkpoint::open`.
struct OpenOptions {
  /// Chooses among the checkpoints in a folder. For example, "fp16" opens "model.fp16.safetensors"
  /// or "model.safetensors.index.fp16.json".
  std::string variant = {};
  /// The branch, tag or commit of a model on the Hugging Face Hub or in its cache. The default is
  /// "main".
  std::string revision = {};
  /// The storage in which paths are looked up. The default is this machine's files.
  std::shared_ptr<FileSystem> file_system = nullptr;
  /// Cancels the opening, which then throws `Cancelled`.
  StopToken stop = {};
  /// If true, the path must be a single safetensors file: a folder, an index or another format is
  /// refused.
  bool only_safetensors = false;
};

/// A region of a stored tensor and the memory to read it into, for `Checkpoint::load_into`.
struct TensorPart {
  std::string name;     ///< The name of the stored tensor.
  TensorRegion region;  ///< The part of the tensor to read. An empty region is all of it.
  BufferView view;      ///< The destination.
};

/// An open checkpoint: the tensors in one or more safetensors, GGUF, PyTorch or NumPy files. Copies
/// share the open files, and may be used from any thread.
class Checkpoint {
 public:
  /// Metadata values as text, by key.
  using Metadata = std::map<std::string, std::string, std::less<>>;
  /// Metadata values with their stored types, by key.
  using TypedMetadata = std::map<std::string, MetadataValue, std::less<>>;
  /// Loaded tensors, by name.
  using Arrays = std::map<std::string, Array, std::less<>>;

  /// Opens a file, an index of shards, a split GGUF model, or a folder that holds one checkpoint.
  /// The path may be a URL. Blocks while it reads and checks every header, but loads no tensors.
  /// Throws `Io` or `BadFormat`, with the path, the cause and what to do.
  [[nodiscard]] static Checkpoint open(const std::filesystem::path& path);
  /// Opens a checkpoint as above, with a choice of variant, revision or file system.
  [[nodiscard]] static Checkpoint open(const std::filesystem::path& path,
                                       const OpenOptions& options);
  /// Opens a checkpoint of one file whose bytes come from `source`, and blocks and throws as `open`
  /// does. Error messages use `name` in place of a path.
  [[nodiscard]] static Checkpoint open_source(std::shared_ptr<Source> source,
                                              const std::string& name = "the source",
                                              const OpenOptions& options = {});

  /// Returns the absolute path of the checkpoint's index, or of its only file. The path is empty
  /// unless the checkpoint is on this machine.
  [[nodiscard]] const std::filesystem::path& path() const;
  /// Returns a string with which any process can `open` the same checkpoint, or an empty string if
  /// there is none. It is either `path()` or a URL. A URL names the Hub's exact commit, and
  /// includes any password or signature that it was opened with, so do not log it.
  [[nodiscard]] const std::string& location() const;

  /// Returns all the stored tensors, in the order in which they are stored.
  [[nodiscard]] const std::vector<TensorInfo>& tensors() const;
  /// Returns the tensors that `load` would give with these options, with the dtype, shape and size
  /// that they would have. Loads nothing, and throws for bad options as `load` does.
  [[nodiscard]] std::vector<TensorInfo> tensors(const LoadOptions& options) const;
  /// Returns whether a tensor of that name is stored.
  [[nodiscard]] bool contains(std::string_view name) const;
  /// Returns the description of one stored tensor. Throws `InvalidArgument` if there is no such
  /// tensor, or `BadFormat` if the index lists it but its shard lacks it.
  [[nodiscard]] const TensorInfo& tensor(std::string_view name) const;
  /// Returns the metadata as text. GGUF's numbers, booleans and lists are given as JSON.
  [[nodiscard]] const Metadata& metadata() const;
  /// Returns the metadata with the types that the file gives it. In safetensors, every value is a
  /// string.
  [[nodiscard]] TypedMetadata typed_metadata() const;
  /// Returns the paths of the files that hold tensors.
  [[nodiscard]] const std::vector<std::filesystem::path>& files() const;
  /// Returns how many bytes have been read so far.
  [[nodiscard]] ReadStats read_stats() const;
  /// Returns a sentence for the user about each thing in the files that is odd but is not an error.
  [[nodiscard]] const std::vector<std::string>& warnings() const;
  /// Throws `BadFormat` if the index lists a tensor that its shard lacks. A `load` of all the
  /// tensors makes the same check.
  void check_complete() const;

  /// Fills `bytes` with the raw contents of `files()[file]` from `offset` on, and blocks until that
  /// is done. Throws `OutOfRange` if there is no such file or range, and `Io` if the read fails.
  void read_file(std::size_t file, std::uint64_t offset, std::span<std::byte> bytes,
                 const StopToken& stop = {}) const;

  /// Blocks to read a small file of the checkpoint's folder, such as "config.json", from the same
  /// storage and revision. Empty if there is no such file. Throws `InvalidArgument` if `name` is
  /// not a file's name alone, and `Io` if the file cannot be read or is over 64 MiB.
  [[nodiscard]] std::optional<std::string> read_beside(std::string_view name,
                                                       const StopToken& stop = {}) const;

  /// Allocates the tensors on the stream's device and starts to read them, without waiting. Each
  /// array completes or fails on its own, and other streams can use it as soon as it has arrived.
  /// The first failure also fails the stream.
  ///
  /// The call itself throws `InvalidArgument` for an unknown name or a bad option, and
  /// `OutOfMemory` if the tensors do not fit.
  [[nodiscard]] Arrays load(const Stream& stream, const LoadOptions& options = {}) const;

  /// Starts to read one tensor, or the slice of it that the options give, into existing memory,
  /// without waiting. Layout and dtype change as in `copy`. `options.dtype` applies only if `dst`
  /// has no dtype, and `options.names` is ignored. Throws `InvalidArgument` for an unknown name or
  /// a shape that does not match.
  Event load_into(std::string_view name, const BufferView& dst, const Stream& stream,
                  const LoadOptions& options = {}) const;
  /// Starts to read several tensors into existing memory, in parallel. They succeed or fail
  /// together.
  Event load_into(const NamedViews& dsts, const Stream& stream,
                  const LoadOptions& options = {}) const;
  /// Starts to read regions of any tensors into existing memory, in one pass unless their views
  /// interleave. Each part has its own region, so it throws `InvalidArgument` if the options have
  /// slices or regions. (This overload is a template so that `load_into({}, stream)` is not
  /// ambiguous.)
  template <class = void>
  Event load_into(const std::vector<TensorPart>& parts, const Stream& stream,
                  const LoadOptions& options = {}) const {
    return load_parts(parts, stream, options);
  }

 private:
  Event load_parts(const std::vector<TensorPart>& parts, const Stream& stream,
                   const LoadOptions& options) const;

  friend struct detail::Internal;
  explicit Checkpoint(std::shared_ptr<const detail::Catalog> catalog) noexcept
      : catalog_(std::move(catalog)) {}

  std::shared_ptr<const detail::Catalog> catalog_;
};

/// Returns the loaded tensor of that name. Unlike `arrays.at(name)`, it throws an `InvalidArgument`
/// that names the missing tensor.
[[nodiscard]] const Array& find_tensor(const Checkpoint::Arrays& arrays, std::string_view name);

/// Returns whether `Checkpoint::open` treats `location` as a URL, which it does for the schemes
/// http, https, hf and s3.
[[nodiscard]] bool is_url(const std::filesystem::path& location);

/// Describes the options as text, without blocking.
[[nodiscard]] std::string to_string(const OpenOptions& options);
/// Describes the part as text, without blocking.
[[nodiscard]] std::string to_string(const TensorPart& part);
/// Describes the tensor as text, without blocking.
[[nodiscard]] std::string to_string(const TensorInfo& tensor);
/// Describes the statistics as text, without blocking.
[[nodiscard]] std::string to_string(const ReadStats& stats);
/// Describes the checkpoint as text, without blocking.
[[nodiscard]] std::string to_string(const Checkpoint& checkpoint);

}  // namespace ferry

#pragma GCC visibility pop
