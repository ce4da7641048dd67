#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

namespace ferry::cuda {

/// Returns the NUMA node of the PCI device at an address such as "0000:A0:00.0", or -1 if it is
/// unknown. sysfs is looked for under `root`, which is "/" except in tests.
int numa_node_of_pci_device(std::string address, const std::filesystem::path& root);

/// Advises the system to place untouched pages on `node`. Does nothing for a negative node.
void prefer_numa_node(std::span<std::byte> pages, int node) noexcept;

}  // namespace ferry::cuda
