// The bases of Thrust's function objects, as CUDA 12 had them.
#pragma once

#include <thrust/detail/config.h>

THRUST_NAMESPACE_BEGIN
template <class Argument, class Result>
struct unary_function {
  using argument_type = Argument;
  using result_type = Result;
};

template <class First, class Second, class Result>
struct binary_function {
  using first_argument_type = First;
  using second_argument_type = Second;
  using result_type = Result;
};
THRUST_NAMESPACE_END
