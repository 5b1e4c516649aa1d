// THC's small helpers, in today's torch. Its tensors have no equivalent, so they stay errors.
#pragma once

#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda.h>
#include <cuda_runtime.h>

#include "../TH/TH.h"

// torch now keeps this state itself. The helpers below never read theirs, which projects declare and do not define.
struct THCState;

namespace archsel_th {
// torch has the first from 2.6 on, and the second before.
template <class Context>
auto start(Context& context, int) -> decltype(context.lazyInitDevice(at::kCUDA)) {
  context.lazyInitDevice(at::kCUDA);
}

template <class Context>
void start(Context& context, long) {
  context.lazyInitCUDA();
}

inline THCState* started() {
  start(at::globalContext(), 0);
  return nullptr;
}
}  // namespace archsel_th

// For `THCState* state = at::globalContext().lazyInitCUDA();`, whose method no longer gives a value.
#define lazyInitCUDA() hasCUDA() ? ::archsel_th::started() : ::archsel_th::started()

#define THCudaCheck(result) C10_CUDA_CHECK(result)
#define THCudaCheckWarn(result) C10_CUDA_CHECK_WARN(result)
#define THCState_getCurrentStream(state) (c10::cuda::getCurrentCUDAStream().stream())
#define THCState_getCurrentStreamOnDevice(state, device) (c10::cuda::getCurrentCUDAStream(device).stream())
#define THCState_getCurrentBlasHandle(state) (at::cuda::getCurrentCUDABlasHandle())
#define THCudaMalloc(state, bytes) (c10::cuda::CUDACachingAllocator::raw_alloc(bytes))
#define THCudaFree(state, pointer) (c10::cuda::CUDACachingAllocator::raw_delete(pointer))

template <class Number>
C10_HOST_DEVICE inline Number THCCeilDiv(Number a, Number b) {
  return (a + b - 1) / b;
}

template <class Number>
C10_HOST_DEVICE inline Number THCRoundUp(Number a, Number b) {
  return THCCeilDiv(a, b) * b;
}
