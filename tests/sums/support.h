// Judges what a formula gives for a case, without a backend.
#pragma once

#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/judge/judge.h>

#include <functional>

#include "sums/orders.h"

namespace opcert::test {

// The rows of a matrix, or its columns.
inline std::vector<Floats> lines_of(const Values& matrix, bool columns = false) {
  const Array values = matrix.all().converted(f32);
  const std::span<const float> all = values.as<float>();
  const std::int64_t width = matrix.shape().back();
  std::vector<Floats> lines(columns ? width : matrix.size() / width);
  for (std::int64_t i = 0; i < matrix.size(); ++i) {
    lines[columns ? i % width : i / width].push_back(all[i]);
  }
  return lines;
}

class Trial {
 public:
  explicit Trial(const Case& test, const Reference* reference = nullptr)
      : op_(op_of(test.op)),
        reference_(reference != nullptr ? *reference : op_.reference),
        inference_(infer(op_.spec, test)),
        attrs_(resolve_attrs(op_.spec, test)),
        inputs_(materialise(test)) {}

  const Values& input(int index) const { return inputs_[index]; }

  // "passed" or a kind, which "typically " precedes if every element is within its worst case.
  std::string verdict(const Floats& answer) const {
    const DType dtype = inference_.results[0].dtype;
    Array got(f32, std::ssize(answer));
    std::ranges::copy(answer, got.as<float>().begin());
    got = got.converted(dtype);
    const Observed observed{[&](auto begin, auto count) { return got.slice(begin, count); }};
    const Outcome outcome =
        judge(reference_, {inputs_, attrs_, inference_.results, {dtype}}, {&observed, 1});
    if (outcome.passed()) return "passed";
    return (outcome.is_statistical ? "typically " : "") + std::string(name(outcome.kind));
  }

  // `of_row` gives one value, or a row.
  std::string by_rows(const std::function<Floats(const Floats&)>& of_row) const {
    Floats answer;
    for (const Floats& row : rows_) {
      const Floats own = of_row(row);
      answer.insert(answer.end(), own.begin(), own.end());
    }
    return verdict(answer);
  }

  // For a product of the first two inputs.
  std::string by_dots(const std::function<float(const Floats&, const Floats&)>& dot) const {
    const std::vector<Floats> columns = lines_of(inputs_[1], true);
    Floats answer;
    for (const Floats& row : rows_) {
      for (const Floats& column : columns) answer.push_back(dot(row, column));
    }
    return verdict(answer);
  }

 private:
  static const Op& op_of(const std::string& name) {
    static const Catalogue catalogue = Catalogue::builtin();
    return catalogue.at(name);
  }

  const Op& op_;
  const Reference& reference_;
  Inference inference_;
  Attrs attrs_;
  std::vector<Values> inputs_;
  std::vector<Floats> rows_ = lines_of(inputs_[0]);
};

// With the period of a plan's long data.
inline InputSpec drawn(DType dtype, const Dims& shape, DataSpec data, std::uint64_t seed) {
  data.seed = seed;
  data.period = shape.product() > 16384 ? 5003 : 0;
  return InputSpec::tensor(dtype, Layout::row_major(shape), std::move(data));
}

inline DataSpec centred() { return DataSpec::of(DataKind::normal, 0, 1); }
inline DataSpec positive() { return DataSpec::of(DataKind::uniform, 0.03, 2); }

}  // namespace opcert::test
