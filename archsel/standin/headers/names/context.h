/* cuCtxCreate with three arguments, as in CUDA 12. */
#pragma once

#include <cuda.h>

#include "old_form.h"

static __inline__ CUresult ARCHSEL_OLD(cuCtxCreate)(CUcontext* context, unsigned flags, CUdevice device) {
  return cuCtxCreate(context, ARCHSEL_NULL, flags, device);
}

#ifndef __cplusplus
#undef cuCtxCreate
#define cuCtxCreate archsel_cuCtxCreate
#endif
