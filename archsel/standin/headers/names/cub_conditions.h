// CUB's choices between types, as early CUDA 12 had them.
#pragma once

#include <cub/config.cuh>
#include <type_traits>

CUB_NAMESPACE_BEGIN
template <bool Holds, class Then, class Else>
struct If {
  using Type = typename ::std::conditional<Holds, Then, Else>::type;
};

template <class One, class Other>
struct Equals {
  static constexpr int VALUE = ::std::is_same<One, Other>::value;
  static constexpr int NEGATE = !VALUE;
};
CUB_NAMESPACE_END
