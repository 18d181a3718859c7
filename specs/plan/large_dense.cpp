#include <opcert/specs/plan/large_dense.h>

namespace opcert {
namespace {

// The row is even, so that exact data never sums to zero. No extent is a multiple of 3, 4 or 7.
constexpr std::int64_t longest_row = (1 << 20) + 4102;
constexpr std::int64_t matrix_width = 1033;

bool works_by_rows(const OpSpec& op) { return op.has_axis || op.accumulates; }

bool gives_bool(const CaseSpace& space, const CaseRequest& request) {
  const std::optional<Drawn> sample = space.draw(request, 0);
  return sample && infer(space.op(), sample->test).results.at(0).dtype == boolean;
}

// With data on which a part of the result that is missing, or all zero, shows.
CaseRequest dense_call(const CaseSpace& space) {
  CaseRequest call = plain_request.with(Factor::variant, 0);
  call = call.with(Factor::dtype, tuned_dtypes(space).back());
  call.threads = usual_threads;
  if (!space.levels(Factor::count).empty()) call.count = 2;
  if (space.op().accumulates || !gives_bool(space, call)) return revealing(space, call);
  // Of everyday values, none is NaN or equal to another.
  call.same_data = true;
  const bool special = offers(space, Factor::data_class, DataClass::some_special);
  return call.with(Factor::data_class, special ? DataClass::some_special : DataClass::few_values);
}

// At least so many elements, in rows of `width` or as wide as the domain has them. Of a product,
// that is the result.
CaseRequest in_rows(const CaseSpace& space, const CaseRequest& call, std::int64_t elements,
                    std::int64_t width) {
  const Domain& domain = space.domain();
  width = std::min(width, std::max<std::int64_t>(domain.max_inner, 1));
  const std::int64_t rows = (elements + width - 1) / width;
  if (space.op().is_product()) {
    Dims extents{rows, width, 2};
    while (extents.size() < space.op().least_rank) extents.insert(0, 1);
    return shaped(call, extents, extents.size() - 1);
  }
  return padded_to_rank(space, call, rows == 1 ? Dims{width} : Dims{rows, width});
}

CaseRequest as_row(const CaseSpace& space, const CaseRequest& call) {
  if (!space.op().is_product()) return in_rows(space, call, longest_row, longest_row);
  // The first factor is the large tensor.
  CaseRequest request = in_rows(space, call, longest_row, matrix_width);
  Dims extents = request.shape.value_or(Dims{});
  std::swap(extents.back(), extents[extents.size() - 2]);
  return shaped(request, extents, request.axis);
}

CaseRequest as_matrix(const CaseSpace& space, const CaseRequest& call) {
  return in_rows(space, call, longest_row, matrix_width);
}

// One case for each call form; and both shapes, if the op can tell them apart.
CaseRequests each_form(const CaseSpace& space, const CaseRequest& call) {
  CaseRequests requests;
  const std::vector<int>& forms = space.levels(Factor::form);
  for (std::size_t i = 0;
       i < std::max<std::size_t>(forms.size(), works_by_rows(space.op()) ? 2 : 1); ++i) {
    const CaseRequest formed = call.with(Factor::form, forms[i % forms.size()]);
    requests.push_back(i % 2 == 0 ? as_row(space, formed) : as_matrix(space, formed));
  }
  return requests;
}

}  // namespace

CaseRequests million_elements(const CaseSpace& space, bool few) {
  if (space.levels(Factor::dtype).empty() || space.levels(Factor::form).empty()) return {};
  const CaseRequest call = dense_call(space);
  if (few) return each_form(space, call);

  CaseRequest serial = call;
  serial.threads = 1;
  CaseRequests requests{as_matrix(space, serial)};
  for (const int dtype : space.levels(Factor::dtype)) {
    if (dtype == call.pinned[Factor::dtype]) continue;
    requests.push_back(as_matrix(space, call.with(Factor::dtype, dtype)));
  }
  for (const int variant : space.levels(Factor::variant)) {
    if (variant > 0) requests.push_back(as_matrix(space, call.with(Factor::variant, variant)));
  }
  if (!space.op().accumulates || space.op().is_product()) return requests;
  // Exact data nearly cancels, so that its mean cannot be told from 0; and rows may be short.
  requests.push_back(as_row(space, call.with(Factor::data_class, DataClass::positive)));
  requests.push_back(in_rows(space, call, 2 * longest_row, 2));
  return requests;
}

CaseRequests thread_counts(const CaseSpace& space, std::initializer_list<int> counts) {
  CaseRequests requests;
  if (space.levels(Factor::dtype).empty()) return requests;
  constexpr std::int64_t side = 263;  // a prime
  CaseRequest call = dense_call(space);
  for (const int threads : counts) {
    call.threads = threads;
    const CaseRequest matrix = in_rows(space, call, side * side, side);
    requests.push_back(matrix);
    if (!works_by_rows(space.op()) || space.op().is_product()) continue;
    requests.push_back(in_rows(space, call, side * side, side * side));
  }
  return requests;
}

}  // namespace opcert
