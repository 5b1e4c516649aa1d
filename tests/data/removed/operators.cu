// Prints what CUB's and Thrust's removed function objects give. `both` also runs on a GPU, if there is one.
#include <cub/cub.cuh>
#include <thrust/functional.h>

#include "both.h"

struct Twice : thrust::unary_function<int, long> {
  __host__ __device__ result_type operator()(argument_type x) const { return 2L * x; }
};
struct Less : thrust::binary_function<short, int, bool> {
  __host__ __device__ result_type operator()(first_argument_type a, second_argument_type b) const { return a < b; }
};

__host__ __device__ void compute(double* out, float nan) {
  *out++ = cub::Max()(nan, 1.f) != 1.f;  // a NaN that comes first stays
  *out++ = cub::Max()(1.f, nan);
  *out++ = cub::Min()(nan, 1.f) != 1.f;
  *out++ = cub::Min()(2, 2.5);
  *out++ = cub::Max()(2, 2.5);
  *out++ = cub::Sum()(1, 0.5);
  *out++ = cub::Difference()(1, 3);
  *out++ = cub::Division()(7, 2);
  *out++ = cub::Equality()(1, 1.0) + 2 * cub::Inequality()(1, 1);
  *out++ = thrust::identity<int>()(2.75);
  *out++ = thrust::identity<>()(2.75);
  *out++ = Twice()(2000000000);
  *out++ = Less()(1, 2);
  *out++ = cub::Int2Type<7>::VALUE;
  *out++ = cub::FpLimits<float>::Lowest();
  *out++ = cub::FpLimits<double>::Max();
  *out++ = cub::DivideAndRoundUp(2147483647, 2);
  *out++ = CUB_MAX(3, 4) + 10 * CUB_MIN(3, 4) + 100 * CUB_QUOTIENT_CEILING(7, 2) + 1000 * CUB_QUOTIENT_FLOOR(7, 2);
}
