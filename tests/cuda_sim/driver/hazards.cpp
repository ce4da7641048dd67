#include "cuda_sim/driver/hazards.hpp"

#include <bit>
#include <cstring>
#include <utility>

#include "cuda_sim/driver/violations.hpp"

namespace ferry::sim {
namespace {

// Sanitizers are off here for speed: every uploaded byte is summed three times, and the copy itself
// is still instrumented.
__attribute__((no_sanitize("address", "thread", "undefined"))) std::uint64_t checksum(Address begin,
                                                                                      Address end) {
  using Word [[gnu::may_alias, gnu::aligned(1)]] = std::uint64_t;
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  std::uint64_t even_sum = 1;
  std::uint64_t odd_sum = 2;
  const auto* bytes = pointer_to<const unsigned char*>(begin);
  std::size_t left = end - begin;
  for (; left >= 16; left -= 16, bytes += 16) {
    const auto* words = reinterpret_cast<const Word*>(bytes);
    even_sum = std::rotl(even_sum + words[0], 29) * odd;
    odd_sum = std::rotl(odd_sum + words[1], 29) * odd;
  }
  for (; left > 0; --left) even_sum = (even_sum + *bytes++) * odd;
  return even_sum ^ std::rotl(odd_sum, 17);
}

template <class Visit>
void for_each_overlap(const Span& span, Visit visit) {
  Allocation& allocation = *span.allocation;
  const Address earliest = span.address - std::min(span.address, allocation.longest_access);
  for (auto it = allocation.accesses.lower_bound(earliest);
       it != allocation.accesses.end() && it->first < span.end(); ++it) {
    if (it->second.end > span.address) visit(it->second);
  }
}

bool precedes(const Operation& first, const Operation& second) {
  return first.observed_tick < second.queued_tick ||
         includes(second.frontier, first.stream, first.number);
}

void blame(Operation& operation, Rule rule, const std::string& reason) {
  if (!std::exchange(operation.blamed, true)) violation_log().add(rule, operation.function, reason);
}

void check_conflict(Operation& operation, const Span& span, bool writes, const Access& access) {
  const Operation& other = *access.operation;
  if (operation.blamed || (!writes && !access.writes)) return;
  const auto use = [&] {
    return text(writes ? "writes " : "reads ", span.size, " bytes at ", hex(span.address));
  };
  if (&other == &operation) {
    if (operation.kind == Operation::Kind::Kernel) return;
    blame(operation, Rule::Overlap, text(use(), ", which the same call uses again"));
  } else if (!precedes(other, operation) && !precedes(operation, other)) {
    blame(operation, Rule::Race,
          text(use(), " in no order with ", access.writes ? "a write" : "a read", " by ",
               other.function, " on stream ", hex(address_of(other.stream))));
  }
}

void check_sources(Operation& operation) {
  for (const auto& [allocation, entry] : operation.touches) {
    const auto& [begin, access] = *entry;
    if (!access.checksum || allocation->freed) continue;
    if (*access.checksum == checksum(begin, access.end)) continue;
    blame(operation, Rule::SourceChanged,
          text("the host wrote to the source at ", hex(begin), " while the copy was in flight"));
  }
}

}  // namespace

void Hazards::queued(Operation& operation) {
  operation.queued_tick = ++tick_;
  if (operation.kind == Operation::Kind::Kernel) pending_kernels_.insert(operation.queued_tick);
}

void Hazards::done(Operation& operation) {
  pending_kernels_.erase(operation.queued_tick);
  check_sources(operation);
}

void Hazards::observed(const std::shared_ptr<Operation>& operation) {
  check_sources(*operation);
  operation->observed_tick = ++tick_;
  observed_.push_back(operation);

  const std::uint64_t needed_from = pending_kernels_.empty() ? never : *pending_kernels_.begin();
  while (!observed_.empty() && observed_.front()->observed_tick < needed_from) {
    for (const auto& touch : std::exchange(observed_.front()->touches, {})) {
      touch.allocation->accesses.erase(touch.access);
      if (touch.allocation->accesses.empty()) touch.allocation->longest_access = 0;
    }
    observed_.pop_front();
  }
}

void Hazards::declare(Operation& operation, const Span& span, bool writes) const {
  if (span.pageable()) return;
  const bool alone = track(operation, span, writes);
  if (span.on_device()) return;
  if (!writes) {
    operation.touches.back().access->second.checksum = checksum(span.address, span.end());
  } else if (alone && pending_kernels_.empty()) {
    std::memset(pointer_to(span.address), poison, span.size);
  }
}

bool Hazards::track(Operation& operation, const Span& span, bool writes) {
  bool alone = true;
  for_each_overlap(span, [&](const Access& access) {
    alone = false;
    check_conflict(operation, span, writes, access);
  });
  Allocation& allocation = *span.allocation;
  allocation.longest_access = std::max(allocation.longest_access, span.size);
  const Access access{&operation, span.end(), writes, std::nullopt};
  operation.touches.push_back({span.allocation, allocation.accesses.emplace(span.address, access)});
  return alone;
}

void Hazards::note_write(const Span& span) {
  if (span.pageable() || span.on_device()) return;
  for_each_overlap(span, [](Access& access) { access.checksum.reset(); });
}

const Operation* Hazards::user_of(const Allocation& allocation) {
  for (const auto& [begin, access] : allocation.accesses) {
    if (access.operation->observed_tick == never) return access.operation;
  }
  return nullptr;
}

void Hazards::stop_watching(Operation& operation) {
  for (const auto& touch : operation.touches) touch.access->second.checksum.reset();
}

}  // namespace ferry::sim
