/* The driver's calls for managed memory that take a device, as in CUDA 12. */
#pragma once

#include <cuda.h>

#include "old_form.h"

static __inline__ CUmemLocation archsel_driver_location(CUdevice device) {
  CUmemLocation location;
  location.type = device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = device == CU_DEVICE_CPU ? 0 : device;
  return location;
}

static __inline__ CUresult ARCHSEL_OLD(cuMemPrefetchAsync)(CUdeviceptr memory, size_t bytes, CUdevice device,
                                                           CUstream stream) {
  return cuMemPrefetchAsync(memory, bytes, archsel_driver_location(device), 0, stream);
}

static __inline__ CUresult ARCHSEL_OLD(cuMemAdvise)(CUdeviceptr memory, size_t bytes, CUmem_advise advice,
                                                    CUdevice device) {
  return cuMemAdvise(memory, bytes, advice, archsel_driver_location(device));
}

#ifndef __cplusplus
#undef cuMemPrefetchAsync
#undef cuMemAdvise
#define cuMemPrefetchAsync archsel_cuMemPrefetchAsync
#define cuMemAdvise archsel_cuMemAdvise
#endif
