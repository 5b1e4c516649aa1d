// CUB's algorithms and helpers with the removed names. It exits 0 if a GPU gives what the CPU works out.
#include <cub/cub.cuh>
#include <thrust/device_vector.h>

struct Square {
  __host__ __device__ long operator()(int x) const { return long(x) * x; }
};

__global__ void warps(long* out) {
  unsigned lane = threadIdx.x % 32;
  bool is_right = cub::LaneId() == lane && cub::LaneMaskLt() == (1u << lane) - 1;
  is_right &= cub::LaneMaskGe() == ~cub::LaneMaskLt() && cub::LaneMaskGt() == ~cub::LaneMaskLe();
  is_right &= cub::LaneMaskLe() == (2u << lane) - 1;
  is_right &= cub::WARP_BALLOT(lane < 3, ~0u) == 7;
  is_right &= cub::WARP_ANY(lane == 9, ~0u) != 0;
  is_right &= cub::WARP_ALL(lane < 9, ~0u) == 0;
  cub::WARP_SYNC(~0u);
  cub::CTA_SYNC();
  is_right &= cub::CTA_SYNC_OR(threadIdx.x == 40) != 0;
  using Reduce = cub::BlockReduce<int, 64>;
  __shared__ Reduce::TempStorage room;
  int largest = Reduce(room).Reduce(int(threadIdx.x * 7 % 61), cub::Max());
  bool all_are_right = cub::CTA_SYNC_AND(is_right);
  if (!threadIdx.x) *out = all_are_right ? largest : -1;
}

int main() {
  const int count = 100000;
  thrust::device_vector<long> results(4);
  thrust::device_vector<char> room(1 << 20);
  long* out = results.data().get();
  size_t bytes = room.size();
  cub::CountingInputIterator<int> numbers(1);
  cub::TransformInputIterator<long, Square, cub::CountingInputIterator<int>> squares(numbers, Square());
  cub::DeviceReduce::Reduce(room.data().get(), bytes, squares, out, count, cub::Sum(), 0L);
  cub::DeviceReduce::Reduce(room.data().get(), bytes, numbers + 6, out + 1, count, cub::Min(), 99L);
  cub::ConstantInputIterator<int> ones(1);
  cub::DeviceSelect::Flagged(room.data().get(), bytes, numbers, ones, cub::DiscardOutputIterator<>(), out + 2, count);
  warps<<<1, 64>>>(out + 3);
  if (cudaThreadSynchronize()) return 9;
  long sum = 0;
  for (long x = 1; x <= count; x++) sum += x * x;
  return !(results[0] == sum && results[1] == 7 && results[2] == count && results[3] == 60);
}
