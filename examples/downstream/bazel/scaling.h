#pragma once

#include <cstdint>

// Multiplies `count` floats in device memory, on the default stream, and gives the CUDA error code.
int scale_on_device(float* values, int64_t count, float factor);
