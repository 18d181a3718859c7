// Poison for a GPU's shared memory. Defined only in a build with CUDA.
#pragma once

namespace opcert {

// Queues a kernel that sets every byte of every multiprocessor's shared memory to 0xFF, which the
// next kernels find where they read what they have not written. Null, or the runtime's message.
const char* cuda_poison_shared(void* stream, int device);

}  // namespace opcert
