// Faults that only a GPU shows as they are: a strided f32 copy, wrong as $OPCERT_ZOO says.
#include <opcert/backend.h>

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace {

enum class Fault : std::uint8_t {
  none,
  illegal_address,
  stray_read,
  default_stream,
  narrow_offsets,
  unwritten_shared,
  unknown
};

Fault chosen() {
  constexpr std::array<std::string_view, 6> names{"right",          "illegal_address",
                                                  "stray_read",     "default_stream",
                                                  "narrow_offsets", "unwritten_shared"};
  const char* name = std::getenv("OPCERT_ZOO");
  return static_cast<Fault>(std::find(names.begin(), names.end(), name == nullptr ? "" : name) -
                            names.begin());
}

struct Copy {
  std::uint32_t* to;
  const std::uint32_t* from;
  std::int64_t count;
  int rank;
  std::int64_t shape[OPCERT_MAX_RANK];
  std::int64_t to_strides[OPCERT_MAX_RANK];
  std::int64_t from_strides[OPCERT_MAX_RANK];
};

__global__ void copy(Copy args, Fault fault) {
  const std::int64_t index = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index >= args.count) return;
  std::int64_t to = 0;
  std::int64_t from = 0;
  std::int64_t rest = index;
  for (int dim = args.rank - 1; dim >= 0; --dim) {
    to += rest % args.shape[dim] * args.to_strides[dim];
    from += rest % args.shape[dim] * args.from_strides[dim];
    rest /= args.shape[dim];
  }
  if (fault == Fault::narrow_offsets) from = static_cast<std::int32_t>(from);
  if (fault == Fault::illegal_address && args.rank == 5) to += std::int64_t{1} << 44;
  // A prefetch of the next element, which the last thread makes too.
  if (fault == Fault::stray_read && args.rank == 1) {
    [[maybe_unused]] const std::uint32_t next =
        static_cast<const volatile std::uint32_t*>(args.from)[from + 1];
  }
  // Counts on shared memory to start as zeros.
  __shared__ volatile std::uint32_t flags[2];
  const bool reads_flag = fault == Fault::unwritten_shared && args.rank == 2;
  if (reads_flag) flags[args.rank % 2] = 0;
  args.to[to] = args.from[from] | (reads_flag ? flags[(args.rank + 1) % 2] : 0);
}

opcert_status run(void* /*state*/, const opcert_call* call) {
  const DLTensor& to = call->outs[0].dl;
  const DLTensor& from = call->inputs[0].tensor->dl;
  Copy args{static_cast<std::uint32_t*>(opcert_data(&call->outs[0])),
            static_cast<const std::uint32_t*>(opcert_data(call->inputs[0].tensor)),
            opcert_numel(&call->outs[0]), to.ndim};
  for (int dim = 0; dim < to.ndim; ++dim) {
    const int source = dim - (to.ndim - from.ndim);
    args.shape[dim] = to.shape[dim];
    args.to_strides[dim] = to.strides[dim];
    args.from_strides[dim] = source < 0 || from.shape[source] == 1 ? 0 : from.strides[source];
  }
  constexpr int threads = 256;
  const auto stream =
      chosen() == Fault::default_stream ? nullptr : static_cast<cudaStream_t>(call->stream);
  copy<<<static_cast<unsigned>((args.count + threads - 1) / threads), threads, 0, stream>>>(
      args, chosen());
  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) return OPCERT_OK;
  call->set_message(call, cudaGetErrorString(error));
  return OPCERT_FAILED;
}

std::int32_t supports(void* /*state*/, const char* op, opcert_domain* domain) {
  domain->dtypes = OPCERT_F32;
  domain->limits = OPCERT_NON_EMPTY | OPCERT_ONE_DTYPE | OPCERT_VALID_ONLY | OPCERT_NO_ALIASING;
  domain->max_elements = 1 << 20;
  return std::string_view(op) == "copy" ? 1 : 0;
}

const char* start(void* /*state*/) {
  if (chosen() == Fault::unknown) return "set OPCERT_ZOO to a name from tests/zoo/README.md";
  return cudaFree(nullptr) == cudaSuccess ? nullptr : "there is no GPU";
}

}  // namespace

const opcert_backend* opcert_backend_v1() {
  static constexpr opcert_backend table{.struct_size = sizeof(opcert_backend),
                                        .interface_version = OPCERT_INTERFACE_VERSION,
                                        .supports = supports,
                                        .run = run,
                                        .memory_kind = OPCERT_MEMORY_CUDA,
                                        .name = "zoo-cuda",
                                        .start = start};
  return &table;
}
