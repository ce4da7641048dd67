#include <future>

#include "conformance/fixture.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::conformance {
namespace {

constexpr std::size_t layer_size = 1001;

/// Layers "0", "1" and so on, each of one tensor from a file.
class Paging : public Conformance {
 protected:
  [[nodiscard]] Pager layers(std::size_t room, std::size_t host_room = 0) const {
    const Pager pager(device, {room * layer_size, host_room * layer_size, folder.path()});
    for (const TensorInfo& tensor : checkpoint.tensors()) {
      pager.add(tensor.name, checkpoint, {tensor.name});
    }
    return pager;
  }

  /// Writable blocks "0", "1" and so on.
  [[nodiscard]] Pager blocks(unsigned count, std::size_t room, std::size_t host_room) const {
    const Pager pager(device, {room * layer_size, host_room * layer_size, folder.path()});
    for (unsigned i = 0; i < count; ++i) pager.add(std::to_string(i), {layer_size}, DType::U8);
    return pager;
  }

  [[nodiscard]] Bytes contents(const Pager& pager, unsigned key) const {
    return read(pager.acquire(std::to_string(key), stream, LeaseMode::ReadOnly).view());
  }

  const TempFolder folder;
  const Checkpoint checkpoint = Checkpoint::open(
      folder.write("model.safetensors", safetensors_file(numbered_tensors(8, layer_size))));
};

TEST_P(Paging, LayersAreNotOverwrittenWhileDelayedWorkStillReadsThem) {
  for (const std::size_t host_room : {0U, 8U}) {
    const Pager pager = layers(2, host_room);
    const Buffer results = allocate(16 * layer_size);
    for (unsigned key = 0; key < host_room; ++key) std::ignore = contents(pager, key);
    stream.synchronize();
    pager.synchronize();
    Guard held = hold(stream);
    std::promise<void> out_of_room;
    auto passes = std::async(std::launch::async, [&] {
      for (unsigned step = 0; step < 16; ++step) {
        if (step == 2) out_of_room.set_value();
        const Lease lease = pager.acquire(std::to_string(step % 8), stream);
        copy({results, step * layer_size, layer_size}, lease.view(), stream);
      }
    });
    out_of_room.get_future().wait();
    EXPECT_EQ(passes.wait_for(std::chrono::milliseconds(2)), std::future_status::timeout);
    EXPECT_EQ(pager.stats().device_bytes, 2 * layer_size);
    held.reset();
    passes.get();

    for (unsigned step = 0; step < 16; ++step) {
      ASSERT_EQ(read({results, step * layer_size, layer_size}), pattern(layer_size, step % 8));
    }
    pager.synchronize();
    const PagerStats stats = pager.stats();
    EXPECT_EQ(stats.peak_device_bytes, 2 * layer_size);
    EXPECT_EQ(stats.peak_host_bytes, host_room * layer_size);
    EXPECT_EQ(stats.bytes_from_disk == 8 * layer_size, host_room == 8);
  }
}

TEST_P(Paging, ATiedTensorIsChargedOnceAndStaysWhileEitherGroupHoldsIt) {
  const Pager pager = layers(3);
  pager.add("first", checkpoint, {"0", "1"});
  pager.add("last", checkpoint, {"2", "0"});
  for (int pass = 0; pass < 3; ++pass) {
    Lease first = pager.acquire("first", stream);
    const Lease last = pager.acquire("last", other);
    EXPECT_EQ(pager.stats().leased_bytes, 3 * layer_size);
    EXPECT_EQ(read(first.at("0")), pattern(layer_size, 0));
    first.release();
    EXPECT_EQ(contents(pager, 5), pattern(layer_size, 5));
    stream.synchronize();
    pager.prefetch("first");
    pager.synchronize();
    EXPECT_EQ(read(last.at("0")), pattern(layer_size, 0));
    EXPECT_EQ(pager.stats().peak_device_bytes, 3 * layer_size);
  }
  stream.synchronize();
  pager.synchronize();
  EXPECT_GT(pager.stats().prefetches, 0);
}

TEST_P(Paging, AnOrderThatChangesCostsOnlyTime) {
  const Pager pager = layers(2);
  for (const char* key : {"0", "1", "2", "3"}) pager.prefetch(key);
  for (const unsigned key : {0U, 2U, 3U, 0U, 0U, 1U, 2U, 3U, 0U, 7U}) {
    ASSERT_EQ(contents(pager, key), pattern(layer_size, key));
  }
  stream.synchronize();
  pager.synchronize();
  const PagerStats stats = pager.stats();
  EXPECT_EQ(stats.in_flight_bytes + stats.leased_bytes, 0);
  EXPECT_LE(stats.peak_device_bytes, 2 * layer_size);
  for (unsigned key = 0; key < 8; ++key) pager.remove(std::to_string(key));
  EXPECT_EQ(pager.stats().device_bytes, 0);
}

TEST_P(Paging, BlocksKeepTheirBytesThroughTheHostAndTheDisk) {
  const Pager pager = blocks(6, 2, 2);
  EXPECT_EQ(contents(pager, 5), Bytes(layer_size, 0));
  for (unsigned round = 0; round < 2; ++round) {
    for (unsigned key = 0; key < 6; ++key) {
      const Lease lease = pager.acquire(std::to_string(key), stream);
      copy(lease.view(), staged(pattern(layer_size, 10 * round + key)), stream);
    }
    for (const unsigned key : {3U, 0U, 5U, 1U, 4U, 2U}) {
      ASSERT_EQ(contents(pager, key), pattern(layer_size, 10 * round + key));
    }
  }
  pager.synchronize();
  const PagerStats stats = pager.stats();
  EXPECT_GE(stats.evictions, 8);
  EXPECT_GE(stats.bytes_from_device, 8 * layer_size);
  EXPECT_GT(stats.bytes_to_disk, 0);
  EXPECT_EQ(stats.peak_host_bytes, 2 * layer_size);
  EXPECT_EQ(stats.peak_device_bytes, 2 * layer_size);
}

TEST_P(Paging, ABlockWhoseOwnerIsCancelledNeverShowsAnothersBytes) {
  const Pager pager = blocks(3, 2, 1);
  Guard held = hold(other);
  {
    const Lease lease = pager.acquire("0", other);
    fill(lease.view(), 7, other);
  }
  // The held block cannot be written back, so the others take turns in the room that is left.
  for (const char* key : {"1", "2"}) {
    const Lease lease = pager.acquire(key, stream);
    fill(lease.view(), 9, stream).synchronize();
  }
  pager.remove("1");
  pager.add("1", {layer_size}, DType::U8);
  EXPECT_EQ(contents(pager, 1), Bytes(layer_size, 0));
  held.reset();
  EXPECT_EQ(contents(pager, 0), Bytes(layer_size, 7));
  EXPECT_EQ(contents(pager, 2), Bytes(layer_size, 9));
  pager.synchronize();
}

TEST_P(Paging, ADroppedLeaseStaysChargedAndRefusesNewUses) {
  const Pager pager = layers(2);
  const Buffer result = allocate(layer_size);
  Lease lease = pager.acquire("3", stream);
  const BufferView view = lease.view();
  EXPECT_TRUE(throws(UsageViolation, [&] { fill(view, 0, stream); }, {"read-only"}));
  const Gate gate(other);
  copy(result, view, other);
  lease.release();
  pager.remove("3");

  EXPECT_TRUE(throws(InvalidState, [&] { copy(result, view, stream); }, {"lease"}));
  EXPECT_TRUE(throws(InvalidState, [&] { stream.submit({view}, {}, [] {}); }, {"lease"}));
  EXPECT_TRUE(throws(InvalidState, [&] { std::ignore = view.buffer().handle(); }, {"lease"}));
  EXPECT_TRUE(throws(InvalidState, [&] { std::ignore = lease.view(); }, {"released"}));
  stream.synchronize();
  EXPECT_EQ(pager.stats().device_bytes, layer_size);
  gate.open();
  EXPECT_EQ(read(result), pattern(layer_size, 3));
  other.synchronize();
  EXPECT_EQ(pager.stats().device_bytes, 0);
}

TEST_P(Paging, ALeaseOnAFailedStreamOutlastsTheUsersOwnCommands) {
  FERRY_REQUIRE_CONTROL(stall, "cannot stall");
  FERRY_REQUIRE_CONTROL(native_fill, "has no native commands");
  const Pager pager = blocks(1, 1, 0);
  Lease lease = pager.acquire("0", stream);
  void* const native = stream.native_handle();
  EXPECT_TRUE(fails(fail_on(stream), TaskFailed));
  Guard held = controls.stall(native);
  controls.native_fill(native, lease.view(), std::byte{1});
  lease.release();
  pager.remove("0");
  EXPECT_TRUE(stays_pending(stream.record()));
  EXPECT_EQ(pager.stats().device_bytes, layer_size);
}

TEST_P(Paging, ASetMayMixEveryKindOfGroup) {
  const Pager pager = layers(5, 1);
  pager.add("given", staged(pattern(layer_size, 99)).freeze());
  pager.add("block", {layer_size}, DType::U8);
  pager.add("tied", checkpoint, {"1", "2"});
  pager.add("part", checkpoint, {"3"},
            {.slices = {{"3", Slice{0, 5, 15}}}, .read = ReadMode::Mapped});
  for (std::uint8_t pass = 0; pass < 3; ++pass) {
    {
      const std::vector<Lease> leases =
          pager.acquire_all({"block", "1", "given", "tied", "part", "1"}, stream);
      EXPECT_EQ(pager.stats().leased_bytes, 4 * layer_size + 10);
      EXPECT_EQ(read(leases[0].view()), Bytes(layer_size, pass));
      EXPECT_EQ(read(leases[1].view()), pattern(layer_size, 1));
      EXPECT_EQ(read(leases[2].view()), pattern(layer_size, 99));
      EXPECT_EQ(read(leases[3].at("2")), pattern(layer_size, 2));
      const Bytes whole = pattern(layer_size, 3);
      EXPECT_EQ(read(leases[4].view()), Bytes(whole.begin() + 5, whole.begin() + 15));
      fill(leases[0].view(), pass + 1, stream);
    }
    const std::vector<Lease> others = pager.acquire_all({"0", "4", "5", "6", "7"}, other);
    EXPECT_EQ(read(others[4].view()), pattern(layer_size, 7));
    EXPECT_FALSE(pager.try_acquire("block", stream));
    EXPECT_TRUE(pager.try_acquire("7", stream));
  }
  pager.synchronize();
  EXPECT_EQ(pager.stats().peak_device_bytes, 5 * layer_size);
  EXPECT_LE(pager.stats().peak_host_bytes, layer_size);
}

TEST_P(Paging, AHostBufferIsAGroupToo) {
  const Pager pager = layers(1);
  pager.add("given", staged(pattern(layer_size, 99)).freeze());
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(read(pager.acquire("given", stream).view()), pattern(layer_size, 99));
    EXPECT_EQ(contents(pager, 4), pattern(layer_size, 4));
  }
  pager.synchronize();
}

FERRY_RUN_ON_SUBJECTS(Paging);

}  // namespace
}  // namespace ferry::conformance
