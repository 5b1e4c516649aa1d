// thrust::identity, as CUDA 12 had it. Unlike cuda::std::identity, it converts its argument to the type that it names.
#pragma once

#include <thrust/detail/config.h>

#include <cuda/std/functional>

THRUST_NAMESPACE_BEGIN
template <class Value = void>
struct identity {
  using argument_type = Value;
  using result_type = Value;

  _CCCL_HOST_DEVICE constexpr const Value& operator()(const Value& value) const { return value; }
  _CCCL_HOST_DEVICE constexpr Value& operator()(Value& value) const { return value; }
  // A reference would outlive the temporary that a conversion makes.
  _CCCL_HOST_DEVICE constexpr Value operator()(Value&& value) const { return static_cast<Value&&>(value); }
};

template <>
struct identity<void> : ::cuda::std::identity {};
THRUST_NAMESPACE_END
