// CUB's helpers for numbers, as CUDA 12 had them.
#pragma once

#include <cub/config.cuh>
#include <cuda/std/limits>

CUB_NAMESPACE_BEGIN
template <int Number>
struct Int2Type {
  enum { VALUE = Number };
};

template <class Number>
struct FpLimits {
  static_assert(::cuda::std::numeric_limits<Number>::is_specialized, "cub::FpLimits does not know this type");
  static _CCCL_HOST_DEVICE Number Max() { return ::cuda::std::numeric_limits<Number>::max(); }
  static _CCCL_HOST_DEVICE Number Lowest() { return ::cuda::std::numeric_limits<Number>::lowest(); }
};

template <class Number, class Divisor>
_CCCL_HOST_DEVICE constexpr Number DivideAndRoundUp(Number number, Divisor divisor) {
  return static_cast<Number>(number / divisor + (number % divisor != 0));
}
CUB_NAMESPACE_END
