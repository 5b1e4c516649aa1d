"""Names and headers that only some toolkits have. A test holds this table to the real headers."""

from __future__ import annotations

from typing import NamedTuple

from ..cuda.targets import Pair
from .failure import Error, Failure

_ALWAYS, _STILL = (0, 0), (99, 0)


class Era(NamedTuple):
    names: str
    first: Pair = _ALWAYS
    last: Pair = _STILL
    instead: str = ""  # what a maintainer would write today

    def has(self, release: Pair) -> bool:
        return self.first <= release <= self.last


def _in(scope: str, names: str) -> str:
    return " ".join(f"{scope}::{name}" for name in names.split())


_PROPERTIES = """clockRate memoryClockRate computeMode deviceOverlap kernelExecTimeoutEnabled maxTexture1DLinear
    singleToDoublePrecisionPerfRatio cooperativeMultiDeviceLaunch"""
_CUB_ITERATORS = "TransformInputIterator CountingInputIterator ConstantInputIterator DiscardOutputIterator"
_CUB_ITERATOR_HEADERS = """cub/iterator/constant_input_iterator.cuh cub/iterator/counting_input_iterator.cuh
    cub/iterator/discard_output_iterator.cuh cub/iterator/transform_input_iterator.cuh"""
_CUB_HELPERS = "LaneId WarpId CTA_SYNC WARP_SYNC DeviceSpmv FpLimits Int2Type BFI IADD3 PRMT SHR_ADD DivideAndRoundUp"
_THREAD_CALLS = """cudaThreadSynchronize cudaThreadExit cudaThreadGetCacheConfig cudaThreadSetCacheConfig
    cudaThreadGetLimit cudaThreadSetLimit"""
_TEXTURES = "cudaBindTexture cudaBindTexture2D cudaBindTextureToArray cudaUnbindTexture cudaBindSurfaceToArray"
_TEXTURE_HEADERS = "cuda_texture_types.h cuda_surface_types.h surface_functions.h texture_fetch_functions.h"
_THRUST_HEADERS_OF_12 = """thrust/async/copy.h thrust/async/for_each.h thrust/async/reduce.h thrust/async/scan.h
    thrust/async/sort.h thrust/async/transform.h thrust/event.h thrust/future.h thrust/limits.h thrust/optional.h
    thrust/detail/minmax.h thrust/detail/numeric_traits.h thrust/detail/integer_traits.h cub/util_compiler.cuh"""

TEXTURE_REFERENCES = Era(_TEXTURES, last=(11, 8), instead="texture objects")
OLD_CONTEXT = Era("cuCtxCreate", last=(12, 9), instead="its four arguments, with NULL for the second")
ERAS = (
    TEXTURE_REFERENCES,
    Era("cub::If cub::Equals cub/iterator/tex_ref_input_iterator.cuh", last=(12, 6)),
    Era(_in("cudaDeviceProp", _PROPERTIES), last=(12, 9), instead="cudaDeviceGetAttribute"),
    Era(_THREAD_CALLS, last=(12, 9), instead="cudaDeviceSynchronize, cudaDeviceReset and their kin"),
    Era("cudaSetDoubleForDevice cudaSetDoubleForHost cudaLaunchCooperativeKernelMultiDevice", last=(12, 9)),
    Era(_TEXTURE_HEADERS, last=(12, 9), instead="cuda_runtime.h"),
    Era(
        _in("cub", "Max Min Sum Equality Inequality Difference Division"),
        last=(12, 9),
        instead="cuda::maximum, cuda::std::plus and their kin",
    ),
    Era(f"{_in('cub', _CUB_ITERATORS)} {_CUB_ITERATOR_HEADERS}", last=(12, 9), instead="Thrust's iterators"),
    Era(f"{_in('cub', _CUB_HELPERS)} cub/device/device_spmv.cuh cub/grid/grid_barrier.cuh", last=(12, 9)),
    Era(_in("thrust", "unary_function binary_function identity not1 not2 null_type"), last=(12, 9)),
    Era(_THRUST_HEADERS_OF_12, last=(12, 9)),
    Era("thrust/system/detail/generic/advance.h thrust/system/detail/generic/distance.h", last=(13, 0)),
    Era("thrust/system/cuda/detail/par.h", last=(13, 1), instead="thrust/system/cuda/execution_policy.h"),
    Era("thrust/detail/integer_math.h thrust/detail/util/align.h thrust/detail/memory_wrapper.h", last=(13, 1)),
    Era("cuda_fp8.h", first=(11, 8)),
    Era("cudaGetKernel cudaKernel_t cuMulticastCreate", first=(12, 1)),
    Era("cub/device/device_copy.cuh cub/device/device_memcpy.cuh", first=(12, 2)),
    Era("cuGreenCtxCreate cudaFuncGetName cudaFuncGetParamInfo", first=(12, 4)),
    Era("cub::DeviceFor cudaGetDriverEntryPointByVersion", first=(12, 6)),
    Era(
        "cuda_fp4.h cuda_fp6.h cudaLibraryLoadData cudaLibrary_t cudaMemcpyBatchAsync cub::DeviceMerge cuda::ceil_div",
        first=(12, 8),
    ),
    Era("cub::DeviceTransform cuda::maximum cuda::minimum", first=(12, 9)),
    Era("cudaMemPrefetchBatchAsync cudaMemGetMemPool", first=(13, 0)),
    Era("cudaGreenCtxCreate cudaExecutionContext_t", first=(13, 1)),
    Era("cub/device/device_topk.cuh cudaFuncGetParamCount", first=(13, 2)),
)


class Use(NamedTuple):
    name: str
    era: Era
    error: Error


def era_of(failure: Failure) -> list[Use]:
    """What the source uses, and this toolkit does not have."""
    if not failure.release:
        return []
    uses = [
        Use(name, era, error)
        for era in ERAS
        for name in era.names.split()
        if (error := failure.errors[-1] if name == failure.missing_header else failure.about(name))
    ]
    for error in failure.errors:
        if error.text.endswith(("texture is not a template", "surface is not a template")) or (
            error.names == {"texture"}
        ):
            uses.append(Use("texture references", TEXTURE_REFERENCES, error))
        elif "CUctxCreateParams" in error.text or "cuCtxCreate_v4" in error.text:
            uses.append(Use("cuCtxCreate with three arguments", OLD_CONTEXT, error))
    return [use for use in uses if not use.era.has(failure.release)]
