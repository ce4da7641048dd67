#include "io/cache_probe.hpp"

#include <cerrno>

#include <sys/mman.h>
#include <sys/uio.h>

#include "base/parking.hpp"
#include "base/system.hpp"

namespace ferry::detail {

CacheProbe::CacheProbe(const LocalSource& source) noexcept
    : random_(static_cast<unsigned>(Clock::now().time_since_epoch().count())) {
  if (!source.is_on_local_disk() || source.refuses_direct()) return;
  // An error is dropped here, since the reads will report it.
  attempt([&] {
    descriptor_ = source.descriptor();
    pages_ = source.map({0, source.size()}, PROT_NONE);
  });
}

bool CacheProbe::gains_from_direct([[maybe_unused]] Range stored) noexcept {
#ifdef __linux__
  if (!pages_) return false;
  // One random page stands for the range. Testing may bring it into the cache, so each load picks a
  // different one.
  const std::uint64_t page = (stored.begin + random_() % stored.size()) / page_size() * page_size();
  unsigned char residency = 0;
  if (::mincore(pages_.get() + page, 1, &residency) == 0 && (residency & 1U) == 0) return true;

  // `mincore` reports every page as cached if the user neither owns the file nor may write it.
  std::byte byte{};
  const iovec one{&byte, 1};
  return ::preadv2(descriptor_->number(), &one, 1, static_cast<off_t>(page), RWF_NOWAIT) < 0 &&
         errno == EAGAIN;
#else
  return false;
#endif
}

}  // namespace ferry::detail
