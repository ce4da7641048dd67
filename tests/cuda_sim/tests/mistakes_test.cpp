// The mistakes that a back end is most likely to make, each beside its correct form.

#include <algorithm>
#include <cstdlib>
#include <thread>

#include <cudaTypedefs.h>
#include <dlfcn.h>

#include "cuda_sim/tests/support.hpp"

namespace ferry::sim {
namespace {

using Mistake = Simulator;

TEST_F(Mistake, ReadingADevicePointerOnTheHost) {
  const CUdeviceptr memory = device_memory();
  fill(memory, 7, new_stream());
  EXPECT_EQ(contents(memory), Bytes(block, 7));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  EXPECT_DEATH(std::_Exit(*reinterpret_cast<volatile char*>(memory) & 0), "");
}

TEST_F(Mistake, RefillingASlotBeforeItsCopyHasFinished) {
  expect_caught(Rule::SourceChanged, [](bool mistaken) {
    const auto slot = pinned_memory(1);
    CUstream stream = new_stream();
    upload(device_memory(), slot, stream);
    CUevent copied = record(stream);
    if (!mistaken) {
      EXPECT_OK(cuEventSynchronize(copied));
    }
    slot[block / 2] = 2;
    EXPECT_OK(cuStreamSynchronize(stream));
  });
}

TEST_F(Mistake, CompletingADownloadBeforeItsBytesHaveArrived) {
  set_behaviour({.lazy = true});
  const CUdeviceptr memory = device_memory();
  // The slot starts with the right bytes, which must not hide the mistake.
  const auto slot = pinned_memory(7);
  CUstream stream = new_stream();
  fill(memory, 7, stream);
  CUevent too_early = record(stream);
  EXPECT_OK(cuMemcpyDtoHAsync(slot.data(), memory, block, stream));
  CUevent arrived = record(stream);

  EXPECT_OK(cuEventSynchronize(too_early));
  EXPECT_EQ(std::ranges::count(slot, poisoned), block);
  EXPECT_OK(cuEventSynchronize(arrived));
  EXPECT_EQ(std::ranges::count(slot, 7), block);
}

TEST_F(Mistake, OmittingAStreamWait) {
  expect_caught(Rule::Race, [](bool mistaken) {
    const CUdeviceptr memory = device_memory();
    CUstream producer = new_stream();
    CUstream consumer = new_stream();
    fill(memory, 1, producer);
    if (!mistaken) {
      EXPECT_OK(cuStreamWaitEvent(consumer, record(producer), 0));
    }
    EXPECT_OK(cuMemcpyDtoDAsync(device_memory(), memory + block - 1, 1, consumer));
  });
}

TEST_F(Mistake, WaitingBeforeTheRecord) {
  expect_caught(Rule::Race, [](bool mistaken) {
    const CUdeviceptr memory = device_memory();
    CUstream producer = new_stream();
    CUstream consumer = new_stream();
    CUevent written = new_event();
    fill(memory, 1, producer);
    if (mistaken) {
      EXPECT_OK(cuStreamWaitEvent(consumer, written, 0));
    }
    EXPECT_OK(cuEventRecord(written, producer));
    if (!mistaken) {
      EXPECT_OK(cuStreamWaitEvent(consumer, written, 0));
    }
    fill(memory, 2, consumer);
  });
}

TEST_F(Mistake, RecordingAnEventThatSomeoneStillQueries) {
  expect_caught(Rule::EventReuse, [](bool mistaken) {
    CUstream stream = new_stream();
    hold(stream);
    CUevent event = record(stream);
    EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    release(stream);
    if (!mistaken) {
      EXPECT_OK(cuEventSynchronize(event));
    }
    EXPECT_OK(cuEventRecord(event, stream));
  });
}

TEST_F(Mistake, FreeingMemoryInUse) {
  expect_caught(Rule::InUse, [](bool mistaken) {
    const CUdeviceptr memory = device_memory();
    CUstream stream = new_stream();
    fill(memory, 1, stream);
    if (!mistaken) {
      EXPECT_OK(cuStreamSynchronize(stream));
    }
    EXPECT_OK(cuMemFree(memory));
    EXPECT_OK(cuStreamSynchronize(stream));
  });
}

TEST_F(Mistake, UnregisteringMemoryInUse) {
  expect_caught(Rule::InUse, [](bool mistaken) {
    Bytes host(block);
    CUstream stream = new_stream();
    EXPECT_OK(cuMemHostRegister(host.data(), block, 0));
    upload(device_memory(), host, stream);
    if (!mistaken) {
      EXPECT_OK(cuStreamSynchronize(stream));
    }
    EXPECT_OK(cuMemHostUnregister(host.data()));
  });
}

TEST_F(Mistake, CallingWithNoContext) {
  expect_caught(Rule::Context, [](bool mistaken) {
    std::jthread([&] {
      if (!mistaken) use_device(0);
      CUdeviceptr memory = 0;
      EXPECT_EQ(cuMemAlloc(&memory, block), mistaken ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS);
    }).join();
  });
}

TEST_F(Mistake, NotRestoringTheCallersContext) {
  expect_caught(Rule::Restore, [](bool mistaken) {
    CUcontext ours = use_device(1);
    use_device(0);
    check_restores_thread([&] {
      EXPECT_OK(mistaken ? cuCtxSetCurrent(ours) : cuCtxPushCurrent(ours));
      device_memory();
      if (!mistaken) {
        EXPECT_OK(cuCtxPopCurrent(nullptr));
      }
    });
  });
}

TEST_F(Mistake, EndingAThreadWithAContextPushed) {
  expect_caught(Rule::Restore, [](bool mistaken) {
    std::jthread([&, context = use_device(0)] {
      EXPECT_OK(cuCtxPushCurrent(context));
      if (!mistaken) {
        EXPECT_OK(cuCtxPopCurrent(nullptr));
      }
    }).join();
  });
}

TEST_F(Mistake, GivingAWideFillAByteCount) {
  expect_caught(Rule::Bounds, [](bool mistaken) {
    cuMemsetD32Async(device_memory(), 1, mistaken ? block : block / 4, new_stream());
  });
}

TEST_F(Mistake, GivingAWideFillAnOddAddress) {
  expect_caught(Rule::Alignment, [](bool mistaken) {
    cuMemsetD32Async(device_memory() + (mistaken ? 2 : 4), 1, 1, new_stream());
  });
}

TEST_F(Mistake, PuttingDependentCopiesInOneBatch) {
  expect_caught(Rule::Overlap, [](bool mistaken) {
    const CUdeviceptr first = device_memory();
    const CUdeviceptr second = device_memory();
    EXPECT_OK(
        copy_batch({second, device_memory()}, {first, mistaken ? second : first}, new_stream()));
  });
}

TEST_F(Mistake, AskingForAFunctionAtTheHeadersVersion) {
  expect_caught(Rule::Version, [](bool mistaken) {
    void* function = nullptr;
    EXPECT_OK(cuGetProcAddress("cuStreamGetCtx", &function, mistaken ? CUDA_VERSION : 9020,
                               CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr));
  });
}

TEST_F(Mistake, TakingAFunctionFromDlsymByItsPlainName) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(library, nullptr);
  using Narrow = CUresult (*)(unsigned*, unsigned*);
  unsigned narrow = 0;
  std::size_t wide = 0;
  EXPECT_OK(
      reinterpret_cast<PFN_cuMemGetInfo_v3020>(dlsym(library, "cuMemGetInfo_v2"))(&wide, &wide));
  EXPECT_EQ(broken(), Rules{});
  reinterpret_cast<Narrow>(dlsym(library, "cuMemGetInfo"))(&narrow, &narrow);
  EXPECT_EQ(broken(), Rules{Rule::Version});
}

TEST_F(Mistake, TreatingAStickyErrorAsNotReady) {
  expect_caught(Rule::IgnoredLoss, [](bool mistaken) {
    CUstream stream = new_stream();
    hold(stream);
    fail_operation({CUDA_ERROR_ILLEGAL_ADDRESS});
    fill(device_memory(), 1, stream);
    CUevent event = record(stream);
    release(stream);
    CUresult state = CUDA_ERROR_NOT_READY;
    while (mistaken ? state != CUDA_SUCCESS : state == CUDA_ERROR_NOT_READY) {
      state = cuEventQuery(event);
    }
    EXPECT_EQ(state, mistaken ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS);
  });
}

TEST_F(Mistake, CallingTheDriverAfterFork) {
  const CUdeviceptr memory = device_memory();
  EXPECT_EXIT(std::exit(cuInit(0)), testing::ExitedWithCode(CUDA_ERROR_NOT_INITIALIZED), "");
  EXPECT_EXIT(std::exit(cuMemFree(memory)), testing::ExitedWithCode(70), "\\[Fork\\] cuMemFree");
  EXPECT_OK(cuMemFree(memory));
}

/// Runs in a process of its own, since the first `cuInit` places the driver's exit handler.
void exit_with_handler(bool registered_before_init) {
  const auto handler = [] { cuCtxSynchronize(); };
  if (registered_before_init) std::atexit(handler);
  start();
  if (!registered_before_init) std::atexit(handler);
  std::exit(0);
}

TEST(MistakeAtExit, CallingTheDriverDuringItsShutdown) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_handler(false), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_with_handler(true), testing::ExitedWithCode(70), "\\[Shutdown\\]");
}

}  // namespace
}  // namespace ferry::sim
