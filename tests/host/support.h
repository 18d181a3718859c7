// What the tests of CUDA sources share.
#pragma once

#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

using Ints = std::vector<int>;
using testing::HasSubstr;

// Device memory, which starts as zeros.
template <class T = int>
class Buffer {
 public:
  explicit Buffer(std::size_t count) : Buffer(std::vector<T>(count)) {}
  explicit Buffer(const std::vector<T>& values) : count_(values.size()) {
    cudaMalloc(&data, count_ * sizeof(T));
    cudaMemcpy(data, values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice);
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { cudaFree(data); }

  std::vector<T> values() const { return {data, data + count_}; }

  T* data = nullptr;

 private:
  std::size_t count_;
};

// The text of the latest error, or nothing. It is then forgotten.
inline std::string last_error() {
  const cudaError_t error = cudaGetLastError();
  opcert::host::take_fault();
  return error == cudaSuccess ? "" : cudaGetErrorString(error);
}

// A test's kernel: `body` gets 1,024 ints of global memory, 1,024 of shared memory and the thread.
using Body = void (*)(int* global, int* shared, int thread);

inline __global__ void run_body(Body body, int* global) {
  __shared__ int tile[1024];
  body(global, tile, threadIdx.x);
}

struct Launched {
  std::string error;
  Ints global;
};

inline Launched launched(unsigned blocks, unsigned threads, Body body, bool reversed = false) {
  const opcert::host::ScopedSchedule schedule({reversed, true});
  const Buffer global(1024);
  run_body<<<blocks, threads>>>(body, global.data);
  return {last_error(), global.values()};
}
