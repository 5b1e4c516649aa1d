// The CUB kernel of `archsel smoke`, which defines SMOKE_CUB above this line: cub, or NAME::cub when wrapped.
#include <cuda_fp16.h>
#include <cub/block/block_reduce.cuh>

extern "C" __global__ void smoke_BlockReduce(unsigned short* out) {
  typedef SMOKE_CUB::BlockReduce<float, 256> Reduce;
  __shared__ Reduce::TempStorage storage;
  __half value = __int2half_rn((blockIdx.x * threadIdx.x) % 7);
  float sum = Reduce(storage).Sum(__half2float(value));
  if (threadIdx.x == 0) out[blockIdx.x] = __half_as_ushort(__float2half(sum));
}
