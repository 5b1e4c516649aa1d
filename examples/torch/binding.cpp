#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

cudaError_t launch(const void* values, int count, float* result, cudaStream_t stream);

torch::Tensor squares(torch::Tensor values) {
  TORCH_CHECK(values.is_cuda() && values.is_contiguous() && values.scalar_type() == torch::kHalf,
              "expected a contiguous fp16 CUDA tensor");
  c10::cuda::CUDAGuard device(values.device());
  auto result = torch::empty({}, values.options().dtype(torch::kFloat));
  C10_CUDA_CHECK(launch(values.data_ptr(), values.numel(), result.data_ptr<float>(), c10::cuda::getCurrentCUDAStream()));
  return result;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("squares", &squares); }
