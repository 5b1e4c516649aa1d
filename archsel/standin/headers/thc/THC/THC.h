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
inline THCState* started() {
  at::globalContext().lazyInitDevice(at::kCUDA);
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
