// CUB's names for special registers and barriers, as CUDA 12 had them.
#pragma once

#include <cub/config.cuh>

#ifdef __CUDACC__
#include <cuda/ptx>

CUB_NAMESPACE_BEGIN
__device__ __forceinline__ unsigned LaneId() { return ::cuda::ptx::get_sreg_laneid(); }
__device__ __forceinline__ unsigned WarpId() { return ::cuda::ptx::get_sreg_warpid(); }
__device__ __forceinline__ unsigned LaneMaskLt() { return ::cuda::ptx::get_sreg_lanemask_lt(); }
__device__ __forceinline__ unsigned LaneMaskLe() { return ::cuda::ptx::get_sreg_lanemask_le(); }
__device__ __forceinline__ unsigned LaneMaskGt() { return ::cuda::ptx::get_sreg_lanemask_gt(); }
__device__ __forceinline__ unsigned LaneMaskGe() { return ::cuda::ptx::get_sreg_lanemask_ge(); }
__device__ __forceinline__ void CTA_SYNC() { __syncthreads(); }
__device__ __forceinline__ int CTA_SYNC_AND(int holds) { return __syncthreads_and(holds); }
__device__ __forceinline__ int CTA_SYNC_OR(int holds) { return __syncthreads_or(holds); }
__device__ __forceinline__ void WARP_SYNC(unsigned lanes) { __syncwarp(lanes); }
__device__ __forceinline__ int WARP_ANY(int holds, unsigned lanes) { return __any_sync(lanes, holds); }
__device__ __forceinline__ int WARP_ALL(int holds, unsigned lanes) { return __all_sync(lanes, holds); }
__device__ __forceinline__ int WARP_BALLOT(int holds, unsigned lanes) { return __ballot_sync(lanes, holds); }
CUB_NAMESPACE_END
#endif
