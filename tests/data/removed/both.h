#include <cmath>
#include <cstdio>
#include <cstring>

__host__ __device__ void compute(double* out, float nan);
__global__ void on_the_gpu(double* out, float nan) { compute(out, nan); }

// With an argument, it prints the GPU's values.
int main(int count, char**) {
  double values[32] = {};
  if (count > 1) {
    double* memory;
    if (cudaMalloc(&memory, sizeof values) || cudaMemset(memory, 0, sizeof values)) return 1;
    on_the_gpu<<<1, 1>>>(memory, NAN);
    if (cudaMemcpy(values, memory, sizeof values, cudaMemcpyDeviceToHost)) return 1;
  } else {
    compute(values, NAN);
  }
  for (double value : values) printf("%.17g\n", value);
}
