// torchpairwise for C++20. The calls go through PyTorch's dispatcher: to the Python package if the process
// has imported it, or to the library that `torchpairwise sdk` builds.
#pragma once

#include <torchpairwise/linalg.h>
#include <torchpairwise/ops.h>
#include <torchpairwise/streaming.h>
