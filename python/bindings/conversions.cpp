#include <nanobind/stl/filesystem.h>

#include <ferry/convert.hpp>
#include <ferry/diff.hpp>

#include "errors.hpp"
#include "load_options.hpp"
#include "module.hpp"
#include "stop.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

/// A checkpoint, or anything that `open` takes.
struct CheckpointLike : nb::object {
  NB_OBJECT_DEFAULT(CheckpointLike, nb::object,
                    "Checkpoint | str | bytes | os.PathLike[str] | tensorferry._sources.Contents",
                    [](nb::handle) { return true; })

  [[nodiscard]] Checkpoint open() const {
    if (nb::isinstance<Checkpoint>(*this)) return nb::cast<Checkpoint>(*this);
    return nb::cast<Checkpoint>(nb::module_::import_("tensorferry").attr("open")(*this));
  }
};

/// Returns the names that match `pattern`, among the tensors that `options` would write.
std::vector<std::string> names_matching(const std::string& pattern, const Checkpoint& source,
                                        const ConvertOptions& options) {
  const nb::object search = nb::module_::import_("re").attr("compile")(pattern).attr("search");
  std::vector<std::string> names;
  for (const TensorInfo& tensor :
       source.tensors({.names = options.names, .dequantize = options.dequantize})) {
    if (!search(tensor.name).is_none()) names.push_back(tensor.name);
  }
  if (!names.empty()) return names;
  throw Error(ErrorCode::InvalidArgument, "convert: only matches no tensor's name");
}

ConvertResult convert_now(const CheckpointLike& given, const std::filesystem::path& destination,
                          const std::optional<Like<DType>>& dtype, bool dequantize,
                          const std::optional<Like<ByteCount>>& max_shard_size,
                          std::optional<std::vector<std::string>> names,
                          const std::optional<std::string>& only, const Progress& progress,
                          const std::optional<StopFlag>& stop) {
  const Checkpoint source = given.open();
  const Cancellation cancellation{stop};
  ConvertOptions options{.names = std::move(names),
                         .dtype = get(dtype),
                         .dequantize = dequantize,
                         .progress = callback_for(progress),
                         .stop = cancellation};
  if (max_shard_size) options.max_shard_size = max_shard_size->get().bytes;
  if (only) options.names = names_matching(*only, source, options);

  const auto result = std::make_shared<ConvertResult>();
  call_interruptibly([=] { *result = convert(source, destination, options); }, &cancellation);
  warn_of(result->warnings);
  return std::move(*result);
}

std::vector<TensorDifference> diff_now(const CheckpointLike& given_a, const CheckpointLike& given_b,
                                       double atol, double rtol, bool dequantize,
                                       const Progress& progress,
                                       const std::optional<StopFlag>& stop) {
  const Checkpoint a = given_a.open();
  const Checkpoint b = given_b.open();
  const Cancellation cancellation{stop};
  const DiffOptions options{atol, rtol, dequantize, callback_for(progress), cancellation};
  const auto differences = std::make_shared<std::vector<TensorDifference>>();
  call_interruptibly([=] { *differences = diff(a, b, options); }, &cancellation);
  return std::move(*differences);
}

}  // namespace

void bind_conversions(nb::module_& module) {
  bind_class<ConvertResult>(module, "ConvertResult", "Describes what `convert` wrote.")
      .def_ro("path", &ConvertResult::path, "The path of the new index, or of the one new file.")
      .def_ro("tensors", &ConvertResult::tensors, "The tensors of the new checkpoint.")
      .def_ro("files", &ConvertResult::files, "The files that hold the tensors.")
      .def_ro("copied_files", &ConvertResult::copied_files,
              "The small files that were copied from the model's folder, such as its config and "
              "tokenizer.")
      .def_ro("warnings", &ConvertResult::warnings,
              "What the user should know about the result, such as values that overflowed, as "
              "sentences.");

  bind_class<TensorDifference>(module, "TensorDifference",
                               "Describes how one tensor differs between two checkpoints.")
      .def_ro("name", &TensorDifference::name, "The tensor's name.")
      .def_ro("a", &TensorDifference::a,
              "The tensor in the first checkpoint, or `None` if that lacks it.")
      .def_ro("b", &TensorDifference::b,
              "The tensor in the second checkpoint, or `None` if that lacks it.")
      .def_ro("dtype_differs", &TensorDifference::dtype_differs, "Whether the two dtypes differ.")
      .def_ro("shape_differs", &TensorDifference::shape_differs, "Whether the two shapes differ.")
      .def_ro("mismatches", &TensorDifference::mismatches,
              "The number of values that do not match. For a type with no plain values, such as "
              "GGUF's blocks, it counts bytes.")
      .def_ro("largest_difference", &TensorDifference::largest_difference,
              "The largest `abs(a - b)`, which is infinite if a NaN meets a number. It is `None` "
              "unless the shapes are equal and both tensors have plain values.");

  module.def("convert", &convert_now, "source"_a, "destination"_a, nb::kw_only(),
             "dtype"_a = nb::none(), "dequantize"_a = false, "max_shard_size"_a = nb::none(),
             "names"_a = nb::none(), "only"_a = nb::none(), "progress"_a = nb::none(),
             "stop"_a = nb::none(),
             "Writes any checkpoint as safetensors, a few MiB at a time. It blocks, and writes the "
             "whole result or nothing.\n\n`destination` is a folder unless it ends in .safetensors "
             "or .safetensors.index.json. Floating tensors are cast to `dtype`, and with "
             "`dequantize`, quantised weights are decoded. `names` picks the tensors, and `only` "
             "keeps those whose names contain a match of that regular expression.");
  module.def("diff", &diff_now, "a"_a, "b"_a, nb::kw_only(), "atol"_a = 0.0, "rtol"_a = 0.0,
             "dequantize"_a = false, "progress"_a = nb::none(), "stop"_a = nb::none(),
             "Compares two checkpoints, and returns the tensors that only one has, or that differ "
             "in dtype, shape or value. It blocks.\n\nTwo values match if `abs(a - b) <= atol + "
             "rtol * abs(b)`, or if both are NaN. With `dequantize`, quantised weights are "
             "compared by their decoded values.");
}

}  // namespace ferry::python
