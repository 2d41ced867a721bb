#include <c10/macros/Macros.h>

#include "scaling.h"

constexpr int kThreads = 256;

C10_LAUNCH_BOUNDS_1(kThreads) __global__ void scale(float* values, int64_t count, float factor) {
  const int64_t place = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (place < count) values[place] *= factor;
}

int scale_on_device(float* values, int64_t count, float factor) {
  if (count) scale<<<(count + kThreads - 1) / kThreads, kThreads>>>(values, count, factor);
  return cudaGetLastError();
}
