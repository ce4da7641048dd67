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

/// One tensor of a checkpoint.
struct TensorInfo {
  std::string name;
  DType dtype;             ///< `U8` for GGUF's quantised types.
  std::string dtype_name;  ///< As the file format spells it, such as "F8_E4M3" or "Q4_K".
  Shape shape;             ///< In elements, outermost first.
  std::size_t nbytes;
  std::size_t file;      ///< Its place in `Checkpoint::files()`.
  std::uint64_t offset;  ///< Of its bytes in that file.
  /// Above 1 for a quantised type: the elements in one block. Such a tensor loads as its raw
  /// blocks, in an array whose last axis counts bytes.
  std::size_t block_elements = 1;
  /// The quantised scheme that it is a part of, such as "Q4_K", "fp8-block" or "gptq". Empty for a
  /// plain tensor, which a decoded one is.
  std::string encoding = {};
  /// Whether its elements are the bytes at `offset`, as they are. Not if it is stored strided,
  /// big-endian or compressed, or is decoded.
  bool verbatim = true;
};

/// How many bytes a checkpoint's loads have read so far, in each way.
struct ReadStats {
  std::size_t buffered_bytes = 0;
  std::size_t direct_bytes = 0;
  std::size_t mapped_bytes = 0;
  /// The files for which direct I/O was refused, and buffered reads took its place.
  std::size_t direct_fallbacks = 0;
  std::size_t zero_copy_bytes = 0;
  /// For a URL, from its opening on: the bytes of all the server's replies, the requests, and how
  /// many of those repeated one that had failed.
  std::size_t fetched_bytes = 0;
  std::size_t requests = 0;
  std::size_t retries = 0;

  friend bool operator==(const ReadStats&, const ReadStats&) = default;
};

struct OpenOptions {
  /// In a folder, such as "fp16" for "model.fp16.safetensors" or
  /// "model.safetensors.index.fp16.json".
  std::string variant = {};
  /// For a model on the Hugging Face Hub or in its cache: a branch, a tag or a commit. By default,
  /// "main".
  std::string revision = {};
  /// Where paths are looked up. By default, on this machine.
  std::shared_ptr<FileSystem> file_system = nullptr;
  StopToken stop = {};
  /// Takes the path as one safetensors file, and refuses a folder, an index or another format.
  bool only_safetensors = false;
};

/// A region of a stored tensor, and where it is to go.
struct TensorPart {
  std::string name;
  TensorRegion region;
  BufferView view;
};

/// The tensors in one or more safetensors, GGUF, PyTorch or NumPy files. Copies share the open
/// files, and may be used from any thread.
class Checkpoint {
 public:
  using Metadata = std::map<std::string, std::string, std::less<>>;
  using TypedMetadata = std::map<std::string, MetadataValue, std::less<>>;
  using Arrays = std::map<std::string, Array, std::less<>>;

  /// Reads and checks every header of a file, an index of shards, a split GGUF model, or the one
  /// checkpoint in a folder. The path may be a URL. Throws `Io` or `BadFormat` with the path, the
  /// cause and what to do.
  [[nodiscard]] static Checkpoint open(const std::filesystem::path& path);
  [[nodiscard]] static Checkpoint open(const std::filesystem::path& path,
                                       const OpenOptions& options);
  /// The same for one file. `name` stands for its path in errors.
  [[nodiscard]] static Checkpoint open_source(std::shared_ptr<Source> source,
                                              const std::string& name = "the source",
                                              const OpenOptions& options = {});

  /// The absolute path of its index or its one file. Empty unless that is on this machine.
  [[nodiscard]] const std::filesystem::path& path() const;
  /// What `open` takes to open it again, in any process: that path, or else its URL, with the Hub's
  /// commit and with any password or signature that it was given. Empty if there is none.
  [[nodiscard]] const std::string& location() const;

  /// In the order in which they are stored.
  [[nodiscard]] const std::vector<TensorInfo>& tensors() const;
  /// Those that `load` would give with these options, with the dtype, shape and size that they
  /// would have.
  [[nodiscard]] std::vector<TensorInfo> tensors(const LoadOptions& options) const;
  [[nodiscard]] bool contains(std::string_view name) const;
  /// Throws `InvalidArgument` if there is no such tensor, or `BadFormat` if only the index has it.
  [[nodiscard]] const TensorInfo& tensor(std::string_view name) const;
  /// GGUF's numbers, booleans and lists are given as JSON.
  [[nodiscard]] const Metadata& metadata() const;
  /// The same values with their own types. Those of safetensors are all strings.
  [[nodiscard]] TypedMetadata typed_metadata() const;
  /// The files that hold tensors.
  [[nodiscard]] const std::vector<std::filesystem::path>& files() const;
  [[nodiscard]] ReadStats read_stats() const;
  /// What is odd about the files without being an error, as sentences for the user.
  [[nodiscard]] const std::vector<std::string>& warnings() const;
  /// Throws `BadFormat` if the index lists a tensor that its shard lacks, as a load of everything
  /// does.
  void check_complete() const;

  /// Blocks until `bytes` hold those of `files()[file]` from `offset` on, as they are stored.
  void read_file(std::size_t file, std::uint64_t offset, std::span<std::byte> bytes,
                 const StopToken& stop = {}) const;

  /// Blocks to read a small file of the checkpoint's folder, such as "config.json", from the same
  /// storage and revision. Empty if there is no such file. Throws `InvalidArgument` if `name` is
  /// not a file's name alone, and `Io` if the file cannot be read or is over 64 MiB.
  [[nodiscard]] std::optional<std::string> read_beside(std::string_view name,
                                                       const StopToken& stop = {}) const;

  /// Allocates the tensors on the stream's device and starts to read them, without waiting. Each
  /// completes or fails on its own, and other streams may use it as soon as it has arrived. The
  /// stream takes the first error.
  [[nodiscard]] Arrays load(const Stream& stream, const LoadOptions& options = {}) const;

  /// Reads one tensor, or its slice, into existing memory, changing layout and dtype as `copy`
  /// does. The view's dtype comes before that of the options, whose names play no part.
  Event load_into(std::string_view name, const BufferView& dst, const Stream& stream,
                  const LoadOptions& options = {}) const;
  /// The same for many, in parallel. They succeed or fail together.
  Event load_into(const NamedViews& dsts, const Stream& stream,
                  const LoadOptions& options = {}) const;
  /// The same for several parts of any tensors, in one pass unless their views interleave. Each has
  /// its own region, so the options have none. (As a template, it leaves `{}` to the one above.)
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

/// As `arrays.at(name)`, but the error is `InvalidArgument` and names the tensor.
[[nodiscard]] const Array& find_tensor(const Checkpoint::Arrays& arrays, std::string_view name);

/// Whether `Checkpoint::open` takes it for a URL: one of http, https, hf or s3.
[[nodiscard]] bool is_url(const std::filesystem::path& location);

[[nodiscard]] std::string to_string(const OpenOptions& options);
[[nodiscard]] std::string to_string(const TensorPart& part);
[[nodiscard]] std::string to_string(const TensorInfo& tensor);
[[nodiscard]] std::string to_string(const ReadStats& stats);
[[nodiscard]] std::string to_string(const Checkpoint& checkpoint);

}  // namespace ferry

#pragma GCC visibility pop
