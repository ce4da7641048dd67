// These kernels do what a blit cannot on macOS: copy at any byte offset, and fill with a pattern.
// Each store is of one byte, so the neighbouring bytes are safe even while another queue writes
// them.

#include <metal_stdlib>

// The layout must match `Arguments` in kernels.cpp.
struct Arguments {
  uint dst_skip;
  uint src_skip;
  uint size;
  uint bytes_per_thread;
  uchar pattern[16];
};

kernel void copy_bytes(constant Arguments& arguments [[buffer(0)]],
                       device uchar* dst [[buffer(1)]],
                       const device uchar* src [[buffer(2)]],
                       uint index [[thread_position_in_grid]]) {
  const uint begin = index * arguments.bytes_per_thread;
  for (uint i = begin; i < begin + arguments.bytes_per_thread && i < arguments.size; ++i) {
    dst[arguments.dst_skip + i] = src[arguments.src_skip + i];
  }
}

kernel void fill_bytes(constant Arguments& arguments [[buffer(0)]],
                       device uchar* dst [[buffer(1)]],
                       uint index [[thread_position_in_grid]]) {
  const uint begin = index * arguments.bytes_per_thread;
  for (uint i = begin; i < begin + arguments.bytes_per_thread && i < arguments.size; ++i) {
    dst[arguments.dst_skip + i] = arguments.pattern[i % 16];
  }
}
