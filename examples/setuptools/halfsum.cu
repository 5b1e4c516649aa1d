#include <Python.h>
#include <vector>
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

// Squares and adds 0, 1, ..., count - 1 on the GPU.
static cudaError_t run(int count, float* result) {
  std::vector<__half> host;
  for (int i = 0; i < count; ++i) host.push_back(__float2half(i));
  __half* values = nullptr;
  float* sum = nullptr;
  cudaMalloc(&values, count * sizeof *values);
  cudaMalloc(&sum, sizeof *sum);
  cudaMemcpy(values, host.data(), count * sizeof *values, cudaMemcpyHostToDevice);
  sum_of_squares<<<1, kThreads>>>(values, count, sum);
  cudaMemcpy(result, sum, sizeof *sum, cudaMemcpyDeviceToHost);
  cudaFree(values);
  cudaFree(sum);
  return cudaGetLastError();
}

static PyObject* squares(PyObject*, PyObject* arguments) {
  int count;
  float result;
  if (!PyArg_ParseTuple(arguments, "i", &count)) return nullptr;
  if (cudaError_t error = run(count, &result)) return PyErr_Format(PyExc_RuntimeError, "%s", cudaGetErrorString(error));
  return PyFloat_FromDouble(result);
}

static PyMethodDef methods[] = {{"squares", squares, METH_VARARGS, "The sum of the first n squares, in fp16."}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "halfsum", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_halfsum() { return PyModule_Create(&module); }
