#include "backends/cuda/numa.hpp"

#include <array>
#include <climits>
#include <fstream>

#ifdef __linux__
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace ferry::cuda {

int numa_node_of_pci_device(std::string address, const std::filesystem::path& root) {
  for (char& c : address) c = c >= 'A' && c <= 'F' ? static_cast<char>(c - 'A' + 'a') : c;
  std::ifstream file(root / "sys/bus/pci/devices" / address / "numa_node");
  int node = -1;
  return file >> node ? node : -1;
}

void prefer_numa_node([[maybe_unused]] std::span<std::byte> pages,
                      [[maybe_unused]] int node) noexcept {
#ifdef __linux__
  constexpr std::size_t word_bits = sizeof(unsigned long) * CHAR_BIT;
  std::array<unsigned long, 16> mask{};
  const auto bit = static_cast<std::size_t>(node);
  if (node < 0 || bit >= mask.size() * word_bits) return;
  mask[bit / word_bits] = 1UL << bit % word_bits;
  // Linux reads one bit fewer than `maxnode` says.
  syscall(SYS_mbind, pages.data(), pages.size(), MPOL_PREFERRED, mask.data(),
          mask.size() * word_bits + 1, 0);
#endif
}

}  // namespace ferry::cuda
