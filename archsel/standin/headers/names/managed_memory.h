/* The runtime's calls for managed memory that take a device's number, as in CUDA 12. */
#pragma once

#include <cuda_runtime_api.h>

#include "old_form.h"

static __inline__ struct cudaMemLocation archsel_location(int device) {
  struct cudaMemLocation location;
  location.type = device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice;
  location.id = device == cudaCpuDeviceId ? 0 : device;
  return location;
}

static __inline__ cudaError_t ARCHSEL_OLD(cudaMemPrefetchAsync)(const void* memory, size_t bytes, int device,
                                                                cudaStream_t stream ARCHSEL_OR(nullptr)) {
  return cudaMemPrefetchAsync(memory, bytes, archsel_location(device), 0, stream);
}

static __inline__ cudaError_t ARCHSEL_OLD(cudaMemAdvise)(const void* memory, size_t bytes, enum cudaMemoryAdvise advice,
                                                         int device) {
  return cudaMemAdvise(memory, bytes, advice, archsel_location(device));
}

#ifndef __cplusplus
#undef cudaMemPrefetchAsync
#define cudaMemPrefetchAsync archsel_cudaMemPrefetchAsync
#define cudaMemAdvise archsel_cudaMemAdvise
#endif
