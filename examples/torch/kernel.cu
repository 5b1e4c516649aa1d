#include <cuda_fp16.h>
#include <cub/block/block_reduce.cuh>

constexpr int kThreads = 128;

__global__ void sum_of_squares(const __half* values, int count, float* result) {
  using Reduce = CUB_NS_QUALIFIER::BlockReduce<float, kThreads>;
  __shared__ Reduce::TempStorage storage;
  float sum = 0;
  for (int i = threadIdx.x; i < count; i += kThreads) sum += __half2float(__hmul(values[i], values[i]));
  sum = Reduce(storage).Sum(sum);
  if (threadIdx.x == 0) *result = sum;
}

cudaError_t launch(const void* values, int count, float* result, cudaStream_t stream) {
  sum_of_squares<<<1, kThreads, 0, stream>>>(static_cast<const __half*>(values), count, result);
  return cudaGetLastError();
}
