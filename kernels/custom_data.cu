// The custom-data launch. Each row of the grid takes jobs, and each thread short runs of one.
#include <opcert/kernels/core/launches.h>
#include <opcert/kernels/core/transfer.h>

#include <algorithm>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// A GPU wants neighbouring threads at neighbouring addresses; the host wants few threads.
constexpr int run_length = on_gpu ? 4 : 2048;

// Writes elements [first, end) of the job, a row at a time.
__device__ void write_run(const DataJob& job, std::int64_t first, std::int64_t end) {
  const int inner = job.rank - 1;
  const std::int64_t source_step = job.repeat ? 0 : 1;
  while (first < end) {
    std::int64_t index = job.begin + first;
    std::int64_t address = 0;
    std::int64_t length = end - first;
    OPCERT_NO_UNROLL
    for (int dim = inner; dim >= 0; --dim) {
      const std::int64_t outer = dim > 0 ? index / job.shape[dim] : 0;
      const std::int64_t position = index - outer * job.shape[dim];
      if (dim == inner) length = min(length, job.shape[dim] - position);
      address += position * job.strides[dim];
      index = outer;
    }
    copy_elements(job.target, address, inner < 0 ? 0 : job.strides[inner], job.target_dtype,
                  job.source, first * source_step, source_step, job.source_dtype,
                  static_cast<int>(length));
    first += length;
  }
}

__global__ void write_jobs(const DataJob* jobs, std::int64_t job_count) {
  const std::int64_t step = static_cast<std::int64_t>(gridDim.x) * blockDim.x * run_length;
  for (std::int64_t index = blockIdx.y; index < job_count; index += gridDim.y) {
    const DataJob& job = jobs[index];
    const std::int64_t count = job.count;
    for (std::int64_t first = thread_index() * run_length; first < count; first += step) {
      write_run(job, first, min(count, first + run_length));
    }
  }
}

}  // namespace

const char* write_data(const DataLaunch& batch) {
  if (batch.job_count <= 0 || batch.largest_count <= 0) return nullptr;
  const std::int64_t runs = ceil_div(batch.largest_count, run_length);
  const std::int64_t threads = std::min<std::int64_t>(runs, block_threads);
  const std::int64_t rows = std::min<std::int64_t>(batch.job_count, 65535);
  // A few large jobs share the whole device. Among many jobs each gets a part of it, since most
  // are small and the blocks that they do not need still have to start.
  const std::int64_t processors = multiprocessor_count();
  const std::int64_t share = std::max(ceil_div(processors, 8), processors * 64 / rows);
  const std::int64_t columns = std::min(ceil_div(runs, threads), share);
  const dim3 blocks(static_cast<unsigned>(columns), static_cast<unsigned>(rows));
  return error_text(launch(write_jobs, {blocks, static_cast<unsigned>(threads), 0, batch.stream},
                           batch.jobs, batch.job_count));
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
