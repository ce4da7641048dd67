#include "backends/webgpu/patcher.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/checked.hpp"

namespace ferry::webgpu {
namespace {

using detail::MiB;
using detail::round_up;

// One invocation writes one piece's share of one word.
constexpr const char* shader = R"(
struct Piece { first_invocation: u32, dst: u32, src: u32, size: u32 }
struct Table { count: u32, invocations: u32, source_mask: u32, unused: u32, pieces: array<Piece> }

@group(0) @binding(0) var<storage, read_write> dst: array<atomic<u32>>;
@group(0) @binding(1) var<storage, read> src: array<u32>;
@group(0) @binding(2) var<storage, read> table: Table;

fn piece_of(invocation: u32) -> Piece {
  var low = 0u;
  var high = table.count;
  while (high - low > 1u) {
    let middle = (low + high) / 2u;
    if (table.pieces[middle].first_invocation <= invocation) { low = middle; } else { high = middle; }
  }
  return table.pieces[low];
}

fn word_at(offset: u32) -> u32 {
  let shift = offset % 4u * 8u;
  let low = src[offset / 4u];
  if (shift == 0u) { return low; }
  return (low >> shift) | (src[min(offset / 4u + 1u, arrayLength(&src) - 1u)] << (32u - shift));
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  let invocation = id.y * groups.x * 64u + id.x;
  if (invocation >= table.invocations) { return; }
  let piece = piece_of(invocation);
  let index = piece.dst / 4u + invocation - piece.first_invocation;
  let begin = max(index * 4u, piece.dst);
  let size = min(index * 4u + 4u, piece.dst + piece.size) - begin;
  let value = word_at((piece.src + begin - piece.dst) & table.source_mask);
  if (size == 4u) {
    atomicStore(&dst[index], value);
  } else {
    let shift = begin % 4u * 8u;
    let mask = ((1u << (size * 8u)) - 1u) << shift;
    atomicAnd(&dst[index], ~mask);
    atomicOr(&dst[index], (value << shift) & mask);
  }
}
)";

constexpr std::size_t group_size = 64;  // As in the shader.
constexpr std::size_t groups_per_row = 1024;

/// The head of the shader's table, or one of its pieces.
using Row = std::array<std::uint32_t, 4>;
constexpr std::size_t table_rows = 4096;

/// Every element's size divides this.
constexpr std::uint32_t pattern_period = 16;

constexpr std::uint32_t narrow(std::size_t value) noexcept {
  return static_cast<std::uint32_t>(value);
}

std::size_t window_for(const WGPULimits& limits) {
  return std::bit_floor(
      std::min<std::size_t>({limits.maxStorageBufferBindingSize, limits.maxBufferSize, 64 * MiB}));
}

}  // namespace

Patcher::Patcher(const Context& context)
    : window_(window_for(context.limits())), scratch_size_(std::min(window_, 4 * MiB)) {
  // The shader is run once now, because a driver that compiles on first use may register exit
  // handlers at that moment.
  context.await([&] {
    Session session(context);
    const Api& api = session.api();
    const WGPUBufferUsage usage =
        WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
    scratch_ = session.create_buffer(scratch_size_, usage);
    table_ = session.create_buffer(table_rows * sizeof(Row), usage);

    WGPUShaderSourceWGSL source{{nullptr, WGPUSType_ShaderSourceWGSL}, {shader, WGPU_STRLEN}};
    const WGPUShaderModuleDescriptor code{&source.chain};
    const auto compiled = own(api.module_create(session.device(), &code), api.module_release);
    session.check();
    const WGPUComputePipelineDescriptor stage{
        .compute = {.module = compiled.get(), .entryPoint = {"main", WGPU_STRLEN}}};
    pipeline_ = own(api.pipeline_create(session.device(), &stage), api.pipeline_release);
    session.check();
    layout_ = own(api.pipeline_layout(pipeline_.get(), 0), api.layout_release);

    std::vector<Piece> one_byte{{0, 0, 1}};
    copy(session, session.create_buffer(word, usage).get(), one_byte);
    return session.work_done();
  }());
}

void Patcher::copy(Session& session, WGPUBuffer dst, std::vector<Piece>& pieces) const {
  apply(session, dst, pieces, UINT32_MAX);
}

void Patcher::fill(Session& session, WGPUBuffer dst, std::vector<Piece>& pieces,
                   std::span<const std::byte> element) const {
  std::array<std::byte, pattern_period + word> pattern;
  for (std::size_t i = 0; i < pattern.size(); ++i) pattern[i] = element[i % element.size()];
  if (!pieces.empty()) session.write(scratch(), pattern.data(), pattern.size());
  apply(session, dst, pieces, pattern_period - 1);
}

void Patcher::apply(Session& session, WGPUBuffer dst, std::vector<Piece>& pieces,
                    std::uint32_t source_mask) const {
  if (pieces.empty()) return session.submit();
  if ((session.api().buffer_usage(dst) & WGPUBufferUsage_Storage) == 0) {
    detail::fail(ErrorCode::Unsupported, "writing ", pieces[0].size, " bytes at offset ",
                 pieces[0].dst, " needs a WGPUBuffer with the Storage usage; without it, offsets ",
                 "and sizes must be multiples of 4");
  }

  std::ranges::sort(pieces, {}, &Piece::dst);
  std::vector<Piece> batch;
  for (Piece& piece : pieces) {
    while (piece.size > 0) {
      const bool elsewhere = !batch.empty() && piece.dst / window_ != batch[0].dst / window_;
      if (elsewhere || batch.size() == table_rows - 1) {
        dispatch(session, dst, batch, source_mask);
        batch.clear();
      }
      batch.push_back(take_front(piece, std::min(piece.size, window_ - piece.dst % window_)));
    }
  }
  dispatch(session, dst, batch, source_mask);
  pieces.clear();
}

/// Submits one dispatch. The pieces are sorted by destination, and lie within one window.
void Patcher::dispatch(Session& session, WGPUBuffer dst, std::span<const Piece> pieces,
                       std::uint32_t source_mask) const {
  const std::size_t begin = round_down(pieces.front().dst, binding_alignment);
  const std::size_t end = round_up(pieces.back().dst + pieces.back().size, word);
  std::vector<Row> table(1);
  std::size_t invocations = 0;
  for (const auto& [to, from, size] : pieces) {
    table.push_back({narrow(invocations), narrow(to - begin), narrow(from), narrow(size)});
    invocations += round_up(to % word + size, word) / word;
  }
  table[0] = {narrow(pieces.size()), narrow(invocations), source_mask};
  session.write(table_.get(), table.data(), table.size() * sizeof(Row));

  const Api& api = session.api();
  const std::array<WGPUBindGroupEntry, 3> bindings{
      {{.binding = 0, .buffer = dst, .offset = begin, .size = end - begin},
       {.binding = 1, .buffer = scratch(), .size = WGPU_WHOLE_SIZE},
       {.binding = 2, .buffer = table_.get(), .size = WGPU_WHOLE_SIZE}}};
  const WGPUBindGroupDescriptor descriptor{
      .layout = layout_.get(), .entryCount = bindings.size(), .entries = bindings.data()};
  const auto group =
      own(api.bind_group_create(session.device(), &descriptor), api.bind_group_release);

  const std::size_t groups = round_up(invocations, group_size) / group_size;
  const std::size_t rows = round_up(groups, groups_per_row) / groups_per_row;
  const auto pass = own(api.pass_begin(session.encoder(), nullptr), api.pass_release);
  api.set_pipeline(pass.get(), pipeline_.get());
  api.set_bind_group(pass.get(), 0, group.get(), 0, nullptr);
  api.dispatch(pass.get(), narrow(std::min(groups, groups_per_row)), narrow(rows), 1);
  api.pass_end(pass.get());
  session.submit();
}

}  // namespace ferry::webgpu
