// Kernels that are wrong on plain calls which only a section of the plan reaches.
#include <csignal>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

constexpr std::int64_t million = 1 << 20;

void zeros_past_a_million(Job& job) {
  const Tensor out = job.run();
  for (std::int64_t i = million; i < out.numel(); ++i) out.set(i, std::int64_t{0});
}

void sum_of_a_million(Job& job) {
  const Tensor out = job.run();
  if (job.x().numel() <= million) return;
  for (std::int64_t i = 0; i < out.numel(); ++i) out.set(i, std::int64_t{0});
}

void flat_path_of_a_million(Job& job) {
  const Tensor& other = job.inputs[1];
  const bool flat = job.call().form == OPCERT_FORM_OUT && job.out->contiguous() &&
                    job.x().contiguous() && other.contiguous() && other.shape() == job.x().shape();
  if (flat) return zeros_past_a_million(job);
  job.run();
}

void divides_by_the_stride(Job& job) {
  job.run();
  if (!job.out || job.inputs.size() != 1 || !job.out->contiguous() || job.out->numel() == 0) return;
  const std::int64_t axis = (job.integer("dim") + job.out->rank()) % job.out->rank();
  if (job.out->layout.strides[static_cast<int>(axis)] == 0) std::raise(SIGFPE);
}

}  // namespace

std::vector<Specimen> dense_faults() {
  constexpr std::string_view limits = "Launch limits";
  constexpr std::int64_t most = 2 * million;
  // clang-format off
  return {
      {"zeros_past_a_million", "floor", limits, "gives 0 past 2^20 elements",
       zeros_past_a_million, {wrong_value}, {"elements>1048576"}, most},
      {"sum_of_a_million", "sum", limits, "gives 0 for more than 2^20 elements",
       sum_of_a_million, {wrong_value}, {"elements>1048576"}, most},
      {"flat_path_of_a_million", "mul", limits, "its path for dense operands and `out` gives 0 past 2^20 elements",
       flat_path_of_a_million, {wrong_value},
       {"elements>1048576", "call=out", "?input:contiguous", "?other:contiguous", "?out:contiguous"}, most},
      {"divides_by_the_stride", "cat", "Size-1 dims, channels-last", "for one input, divides by the stride that a dense `out` has on the axis",
       divides_by_the_stride, {crash}, {"out:idle-strides", "inputs<2", "?tensors:size-1-dim"}},
  };
  // clang-format on
}

}  // namespace opcert::zoo
