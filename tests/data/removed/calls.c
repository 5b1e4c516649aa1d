/* The calls whose parameters changed, in their old forms. It exits 0 if a GPU's driver did what they ask. */
#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <string.h>

#define HOLDS(what) if (!(what)) { printf("%s\n", #what); failed = 1; }
#define BYTES (2 << 20)

static int failed;
PFN_cuTensorMapEncodeTiled encode;

static int attribute(void* memory, enum cudaMemRangeAttribute which) {
  int value = 99;
  cudaMemRangeGetAttribute(&value, sizeof value, which, memory, BYTES);
  return value;
}

static void managed_memory(void) {
  void* memory = 0;
  HOLDS(!cudaMallocManaged(&memory, BYTES, cudaMemAttachGlobal));
  HOLDS(!cudaMemPrefetchAsync(memory, BYTES, 0, 0));
  HOLDS(attribute(memory, cudaMemRangeAttributeLastPrefetchLocation) == 0);
  HOLDS(!cudaMemPrefetchAsync(memory, BYTES, cudaCpuDeviceId, cudaStreamPerThread));
  HOLDS(attribute(memory, cudaMemRangeAttributeLastPrefetchLocation) == cudaCpuDeviceId);
  HOLDS(!cudaMemAdvise(memory, BYTES, cudaMemAdviseSetPreferredLocation, cudaCpuDeviceId));
  HOLDS(attribute(memory, cudaMemRangeAttributePreferredLocation) == cudaCpuDeviceId);
  HOLDS(!cuMemAdvise((CUdeviceptr)memory, BYTES, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, 0));
  HOLDS(attribute(memory, cudaMemRangeAttributePreferredLocation) == 0);
  HOLDS(!cuMemPrefetchAsync((CUdeviceptr)memory, BYTES, CU_DEVICE_CPU, 0));
  HOLDS(!cudaThreadSynchronize());
}

static void graphs(void) {
  cudaGraph_t graph = 0;
  cudaGraphNode_t first = 0, second = 0, from = 0, to = 0;
  struct cudaGraphNodeParams empty = {cudaGraphNodeTypeEmpty};
  size_t count = 1;
  HOLDS(!cudaGraphCreate(&graph, 0));
  HOLDS(!cudaGraphAddNode(&first, graph, 0, 0, &empty) && !cudaGraphAddEmptyNode(&second, graph, 0, 0));
  HOLDS(!cudaGraphAddDependencies(graph, &first, &second, 1));
  HOLDS(!cudaGraphGetEdges(graph, &from, &to, &count) && from == first && to == second);
  HOLDS(!cudaGraphNodeGetDependencies(second, &to, &count) && to == first);
  HOLDS(!cudaGraphNodeGetDependentNodes(first, &to, &count) && to == second);
  HOLDS(!cudaGraphRemoveDependencies(graph, &first, &second, 1));
  HOLDS(!cudaGraphGetEdges(graph, 0, 0, &count) && count == 0);
}

static void capture(void) {
  cudaGraph_t graph = 0;
  cudaGraphNode_t node = 0;
  const cudaGraphNode_t* earlier = 0;
  enum cudaStreamCaptureStatus status;
  size_t count = 0;
  HOLDS(!cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeRelaxed));
  HOLDS(!cudaStreamGetCaptureInfo(cudaStreamPerThread, &status, 0, &graph, &earlier, &count) && count == 0);
  HOLDS(!cudaGraphAddEmptyNode(&node, graph, 0, 0));
  HOLDS(!cudaStreamUpdateCaptureDependencies(cudaStreamPerThread, &node, 1, cudaStreamSetCaptureDependencies));
  HOLDS(!cudaStreamGetCaptureInfo(cudaStreamPerThread, &status, 0, &graph, &earlier, &count) && count == 1);
  HOLDS(!cudaStreamEndCapture(cudaStreamPerThread, &graph));
}

int main(void) {
  CUcontext context = 0;
  unsigned flags = 0;
  size_t stack = 0;
  managed_memory();
  graphs();
  capture();
  HOLDS(!cudaThreadSetLimit(cudaLimitStackSize, 4096) && !cudaThreadGetLimit(&stack, cudaLimitStackSize));
  HOLDS(stack == 4096);
  HOLDS(!cuCtxCreate(&context, CU_CTX_SCHED_YIELD, 0) && !cuCtxGetFlags(&flags) && flags & CU_CTX_SCHED_YIELD);
  return failed;
}
