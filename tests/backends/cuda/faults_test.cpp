// Each driver call of a workload fails in turn. Whatever happens, no wrong byte may be handed back
// and nothing may leak or hang.

#include <bit>

#include "backends/cuda/simulated_machine.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

class Faults : public SimulatedMachine {
 protected:
  using Inject = void (*)(const sim::Fault&);

  /// Fails each call in turn. Calls are counted for each function separately, so that none is
  /// missed when a wait polls more or less often.
  void sweep(const sim::Profile& profile, CUresult error, Inject inject) {
    boot(profile, {}, ptx());
    ASSERT_EQ(run_workload(), 0);
    const sim::Counters clean = sim::counters();
    std::uint64_t faults = 0;
    for (const auto& [function, calls] : clean.calls_to) {
      for (sim::Fault fault{error, function}; !HasFailure(); ++fault.nth, ++faults) {
        // Every other run is lazy, so that work runs only if it is really waited for.
        boot(profile, {.seed = faults, .lazy = faults % 2 == 0}, ptx());
        if (!survive(fault, inject)) break;
      }
    }
    RecordProperty("faults", std::to_string(faults));
    EXPECT_GE(faults, inject == sim::fail_call ? clean.calls / 2 : clean.operations);
  }

 private:
  /// Runs the workload with one fault, and returns whether the fault was hit.
  bool survive(const sim::Fault& fault, Inject inject) const {
    SCOPED_TRACE("with a fault in number " + std::to_string(fault.nth) + " of " + fault.function);
    inject(fault);
    bool failed = false;
    sim::check_restores_thread([&] { failed = run_workload() > 0; });
    const bool hit = sim::counters().faults_injected > 0;
    EXPECT_TRUE(hit || !failed);
    sim::reset();
    if (fault.error != CUDA_ERROR_ILLEGAL_ADDRESS) {
      EXPECT_EQ(failed ? run_workload() : 0, 0) << "the device did not recover";
      EXPECT_TRUE(nothing_leaks(2));
    }
    EXPECT_EQ(violations(), std::vector<std::string>());
    return hit;
  }

  /// Runs the workload, and returns how many steps threw. A step that does not throw checks its
  /// bytes.
  int run_workload() const {
    int failed = 0;
    for (const auto step :
         {&Faults::stage, &Faults::rearrange, &Faults::copy_rows, &Faults::fill_and_time,
          &Faults::use_foreign_things, &Faults::cross_devices, &Faults::load, &Faults::launch,
          &Faults::save_tensor, &Faults::page}) {
      try {
        (this->*step)();
      } catch (const Error&) {
        ++failed;
      }
    }
    return failed;
  }

  /// A stream or a pager whose destructor waits for its work, so that none outlasts a step that
  /// throws.
  template <class Base>
  struct Drained : Base {
    using Base::Base;
    explicit Drained(const Base& base) : Base(base) {}
    ~Drained() {
      try {
        this->synchronize();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the step's own reads report it.
      }
    }
  };

  void stage() const { EXPECT_EQ(read(buffer_of(gpu(), bytes_)), bytes_); }

  void rearrange() const {
    const Drained<Stream> first(gpu());
    const Drained<Stream> second(gpu());
    const Array sent = pinned({1, 2, 3, 4}).freeze().copy_to_array(first).value().reshape({2, 2});
    const Array turned = sent.transpose({1, 0}, second).astype(DType::F32, second);
    EXPECT_EQ(turned.to_vector<float>(), (std::vector<float>{1, 3, 2, 4}));
  }

  void copy_rows() const {
    const Shape shape{8, 28 * KiB};
    const Drained<Stream> stream(gpu());
    const BufferView rows =
        BufferView(allocate(gpu(), 28 * KiB * 8)).typed(DType::U8).shaped(shape);
    const BufferView host = BufferView(allocate_in(MemoryLocation::DeviceHost, 32 * KiB * 9))
                                .typed(DType::U8)
                                .shaped({9, 32 * KiB});
    std::ranges::fill(host.as_writable_bytes(), std::byte{5});
    const BufferView spaced = host.sliced(0, 0, 8).sliced(1, 0, shape[1]);
    fill(rows, 9, stream);
    copy(spaced, rows, stream);
    gather(rows, spaced, {3, 1, 4, 1, 5, 0, 2, 6}, stream);
    EXPECT_TRUE(same_bytes(read(rows), Bytes(rows.size(), 9)));
  }

  void fill_and_time() const {
    const Drained<Stream> stream(gpu());
    const Buffer managed = allocate_in(MemoryLocation::Unified, 16);
    const TimedEvaluation timing = stream.timed([&] {
      fill(managed, 0.1, stream);
      fill({managed, 0, 4}, 0x01020304, stream);
      fill({managed, 4, 4}, std::int16_t{0x0506}, stream);
    });
    EXPECT_GT(timing.elapsed().count(), 0);
    EXPECT_EQ(
        values_of<std::uint64_t>(managed),
        (std::vector<std::uint64_t>{0x0506'0506'0102'0304, std::bit_cast<std::uint64_t>(0.1)}));
  }

  void use_foreign_things() const {
    Bytes host = bytes_;
    const Buffer own = allocate(gpu(), host.size());
    const Buffer adopted = Buffer::adopt(gpu(), {host.size(), any_usage}, own.handle());
    const PinToken token = pin(view_of(host), gpu());
    const Drained<Stream> legacy(Stream::borrow(gpu(), nullptr));
    copy(adopted, view_of(host), legacy);
    EXPECT_EQ(read(own), bytes_);
  }

  void cross_devices() const {
    const Drained<Stream> stream(gpu(1));
    const Buffer far = allocate(gpu(1), bytes_.size());
    copy(far, buffer_of(gpu(), bytes_), stream);
    EXPECT_EQ(read(far), bytes_);
  }

  void load() const {
    const Drained<Stream> stream(gpu());
    EXPECT_EQ(read(checkpoint_.load(stream).at("0")), pattern(100, 0));
  }

  void launch() const {
    const Drained<Stream> stream(gpu());
    const Buffer buffer = allocate(gpu(), 4);
    fill(buffer, std::uint8_t{3}, stream);
    stream.launch({}, {buffer}, [](void* native) { EXPECT_NE(native, nullptr); });
    EXPECT_EQ(read(buffer), Bytes(4, 3));
  }

  void save_tensor() const {
    const Drained<Stream> stream(gpu());
    const std::filesystem::path path = folder_.path() / "saved.safetensors";
    save(path, {{"x", tensor_of(gpu(), bytes_)}}, stream);
    EXPECT_EQ(read(Checkpoint::open(path).load(Stream(Device::cpu())).at("x")), bytes_);
  }

  void page() const {
    const Drained<Pager> pager(gpu(), {.device_budget = 4, .host_budget = 8});
    const Drained<Stream> stream(gpu());
    for (const char* key : {"a", "b"}) {
      pager.add(key, {4}, DType::U8);
      fill(pager.acquire(key, stream).view(), key[0], stream).synchronize();
    }
    EXPECT_EQ(read(pager.acquire("a", stream).view()), Bytes(4, 'a'));
  }

  /// The real PTX without its instructions, which would take longer to parse than all the rest.
  static std::string declarations_of(std::string_view ptx) {
    std::string kept(ptx.substr(0, ptx.find(".entry")));
    for (std::size_t at = 0; (at = ptx.find(".entry", at)) != std::string_view::npos; ++at) {
      kept.append(ptx.substr(at, ptx.find(')', at) + 1 - at)).append("{}\n");
    }
    return kept;
  }

  [[nodiscard]] cuda::Ptx ptx() const {
    return {move_.c_str(), fill_.c_str(), cast_.c_str(), decode_.c_str()};
  }

  const std::string move_ = declarations_of(cuda::embedded_ptx().move);
  const std::string fill_ = declarations_of(cuda::embedded_ptx().fill);
  const std::string cast_ = declarations_of(cuda::embedded_ptx().cast);
  const std::string decode_ = declarations_of(cuda::embedded_ptx().decode);
  const Bytes bytes_ = pattern(1000);
  const TempFolder folder_;
  const Checkpoint checkpoint_ =
      Checkpoint::open(folder_.write("a.safetensors", safetensors_file(numbered_tensors(1, 100))));
};

TEST_F(Faults, EachCallFails) { sweep({.devices = 2}, CUDA_ERROR_UNKNOWN, sim::fail_call); }

TEST_F(Faults, EachCallRunsOutOfMemoryOnAnOlderDriver) {
  const sim::Profile older{.driver_version = 12080,
                           .devices = 2,
                           .attributes = {{CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 0}}};
  sweep(older, CUDA_ERROR_OUT_OF_MEMORY, sim::fail_call);
}

TEST_F(Faults, EachCallLosesTheDevice) {
  sweep({.devices = 2}, CUDA_ERROR_ILLEGAL_ADDRESS, sim::fail_call);
}

TEST_F(Faults, EachCommandFailsWhenItRuns) {
  sweep({.devices = 2}, CUDA_ERROR_UNKNOWN, sim::fail_operation);
}

TEST_F(Faults, EachCommandLosesTheDeviceWhenItRuns) {
  sweep({.devices = 2}, CUDA_ERROR_ILLEGAL_ADDRESS, sim::fail_operation);
}

}  // namespace
}  // namespace ferry::testing
