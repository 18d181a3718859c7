#include "zoo/rows.h"

#include <algorithm>

namespace opcert::zoo {

double number(const Job& job, const char* attr, double otherwise) {
  const opcert_value* value = opcert_find_attr(&job.call(), attr);
  return value->kind == OPCERT_VALUE_NONE ? otherwise : value->real;
}

void by_rows(Job& job, const std::function<Row(Row)>& compute) {
  const Tensor& values = job.right();
  const Tensor& x = job.x();
  const bool is_norm = job.integers("normalized_shape").size() == 1;
  const Integers dims = is_norm ? Integers{-1} : job.integers("dim");
  const bool has_parameters =
      std::any_of(job.call().inputs + 1, job.call().inputs + job.call().input_count,
                  [](const opcert_value& input) { return input.kind == OPCERT_VALUE_TENSOR; });
  if (dims.size() == 1 && x.rank() > 0 && x.numel() > 0 && !has_parameters) {
    const auto axis = static_cast<int>((dims[0] + x.rank()) % x.rank());
    const std::int64_t length = x.shape()[axis];
    const std::int64_t inner = x.shape().product(axis + 1, x.rank());
    for (std::int64_t r = 0; r < x.numel() / length; ++r) {
      const auto place = [&](std::int64_t i, std::int64_t extent) {
        return (r / inner * extent + i) * inner + r % inner;
      };
      Row row(length);
      for (std::int64_t i = 0; i < length; ++i) row[i] = x.real(place(i, length));
      row = compute(std::move(row));
      for (std::int64_t i = 0; i < std::ssize(row); ++i) {
        values.set(place(i, std::ssize(row)), static_cast<double>(row[i]));
      }
    }
  }
  job.result().assign(values);
}

Specimen in(std::uint32_t dtypes, Specimen specimen) {
  specimen.domain = {.dtypes = dtypes, .limits = OPCERT_ONE_DTYPE | OPCERT_VALID_ONLY};
  return specimen;
}

}  // namespace opcert::zoo
