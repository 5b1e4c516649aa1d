// CUB's function objects, as CUDA 12 had them.
#pragma once

#include <cub/config.cuh>
#include <cub/thread/thread_operators.cuh>
#include <cuda/std/functional>
#include <cuda/std/type_traits>

CUB_NAMESPACE_BEGIN
using Sum = ::cuda::std::plus<>;
using Difference = ::cuda::std::minus<>;
using Division = ::cuda::std::divides<>;
using Equality = ::cuda::std::equal_to<>;
using Inequality = ::cuda::std::not_equal_to<>;

// These keep their first argument unless the second beats it. cuda::maximum would drop a NaN that comes first.
struct Max {
  template <class First, class Second>
  _CCCL_HOST_DEVICE constexpr ::cuda::std::common_type_t<First, Second> operator()(const First& first,
                                                                                   const Second& second) const {
    return first < second ? second : first;
  }
};

struct Min {
  template <class First, class Second>
  _CCCL_HOST_DEVICE constexpr ::cuda::std::common_type_t<First, Second> operator()(const First& first,
                                                                                   const Second& second) const {
    return second < first ? second : first;
  }
};
CUB_NAMESPACE_END
