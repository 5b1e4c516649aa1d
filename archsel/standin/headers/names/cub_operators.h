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

// These pass a NaN on as CUDA 12.9's did. cuda::maximum has since come to drop it.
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
    return first < second ? first : second;
  }
};
CUB_NAMESPACE_END
