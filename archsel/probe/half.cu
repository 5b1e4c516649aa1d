// The fp16 kernels of `archsel smoke`. Each runs as 256 blocks of 256 threads; reference.py holds the answers.
// Only intrinsics are used, since PyTorch's defines remove the operators and implicit conversions.
#include <cuda_fp16.h>

#define KERNEL(name) extern "C" __global__ void smoke_##name(unsigned short* out)
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__device__ inline __half from_bits(unsigned bits) { return __ushort_as_half((unsigned short)bits); }
__device__ inline float widen(unsigned bits) { return __half2float(from_bits(bits)); }
__device__ inline unsigned short narrow(float value) { return __half_as_ushort(__float2half(value)); }

// Which image is running: the virtual architecture, and its suffix.
KERNEL(image) {
#ifdef __CUDA_ARCH__
  out[0] = __CUDA_ARCH__ / 10;
#if defined(__CUDA_ARCH_SPECIFIC__) || defined(__CUDA_ARCH_FEAT_SM90_ALL) || defined(__CUDA_ARCH_FEAT_SM100_ALL) || \
    defined(__CUDA_ARCH_FEAT_SM101_ALL) || defined(__CUDA_ARCH_FEAT_SM120_ALL)
  out[1] = 'a';
#elif defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
  out[1] = 'f';
#endif
#endif
}

KERNEL(limits) {
  out[0] = narrow(65504.f);
  out[1] = narrow(-65504.f);
  out[2] = narrow(widen(0x7BFF) - 65503.f);
  out[3] = narrow(widen(0xFBFF) + 65503.f);
  out[4] = narrow(65520.f);
}

KERNEL(from_int) { out[INDEX] = __half_as_ushort(__int2half_rn((int)INDEX - 32768)); }

#define UNARY(name, expression)  \
  KERNEL(name) {                 \
    float x = widen(INDEX);      \
    out[INDEX] = narrow(expression); \
  }
#define MATH(name) UNARY(name, name##f(x))

UNARY(round_trip, x)
UNARY(to_half, x * 1.00048828125f)
UNARY(abs, fabsf(x))
UNARY(isnan, isnan(x) ? 1.f : 0.f)
UNARY(isinf, isinf(x) ? 1.f : 0.f)
MATH(ceil) MATH(floor) MATH(trunc) MATH(round)
MATH(exp) MATH(exp10) MATH(expm1) MATH(log) MATH(log2) MATH(log10) MATH(log1p) MATH(lgamma)
MATH(sqrt) MATH(rsqrt) MATH(erf) MATH(erfc)
MATH(sin) MATH(cos) MATH(tan) MATH(asin) MATH(acos) MATH(atan)
MATH(sinh) MATH(cosh) MATH(tanh) MATH(asinh) MATH(acosh) MATH(atanh)

KERNEL(pow) { out[INDEX] = narrow(powf(widen(blockIdx.x << 8), widen(threadIdx.x << 8))); }
KERNEL(atan2) { out[INDEX] = narrow(atan2f(widen(blockIdx.x << 8), widen(threadIdx.x << 8))); }

// Up to CUDA 12.1, __hadd below 5.3 compiles as an integer average.
#if __CUDA_ARCH__ >= 530
#define ARITHMETIC(name, intrinsic, op) \
  KERNEL(name) { out[INDEX] = __half_as_ushort(intrinsic(from_bits(INDEX), from_bits(INDEX * 40503u))); }
#else
#define ARITHMETIC(name, intrinsic, op) \
  KERNEL(name) { out[INDEX] = narrow(widen(INDEX) op widen(INDEX * 40503u)); }
#endif
ARITHMETIC(add, __hadd, +)
ARITHMETIC(multiply, __hmul, *)

KERNEL(atomicAdd) {
#if __CUDA_ARCH__ >= 700
  atomicAdd(reinterpret_cast<__half*>(out) + INDEX % 64, __float2half(1.f));
#else
  (void)out;
#endif
}
