// Runs a formula, and gives it its operands.
#include <opcert/harness/custom/custom_op.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

// Inputs are read about this many elements at a time, which stay in the cache.
constexpr std::int64_t held_elements = 2048;

std::int64_t item_size(const Operand& operand, const Dims& shape) {
  return shape.product(shape.size() - operand.shape.named_rank(), shape.size());
}

bool is_pointwise(const Signature& signature) {
  const auto is_flat = [](const Operand& one) {
    return one.shape.batched && one.shape.extents.empty();
  };
  return std::ranges::all_of(signature.inputs, is_flat) &&
         std::ranges::all_of(signature.results, is_flat);
}

// A range of the elements that `input` has when it is broadcast to `shape`.
Array read_expanded(const Values& input, const Dims& shape, std::int64_t begin,
                    std::int64_t count) {
  if (input.shape() == shape) return input.read(begin, count);
  const Layout own = Layout::row_major(input.shape());
  Layout view{shape, Dims::filled(shape.size(), 0)};
  for (int back = 1; back <= own.rank(); ++back) {
    const int dim = own.rank() - back;
    if (own.shape[dim] != 1) view.strides[shape.size() - back] = own.strides[dim];
  }
  Array values(input.dtype(), count);
  std::byte* next = values.data();
  for_each_run(view, begin, count, [&](auto index, auto stride, auto length) {
    for (; length-- > 0; index += stride) {
      next = std::copy_n(input.all().at(index), size_of(input.dtype()), next);
    }
  });
  return values;
}

// Each whole number within the error passes. One that the dtype cannot hold says nothing.
template <class Elements>
Expected expect_whole(DType dtype, const Elements& values) {
  Expected expected{Array(dtype, values.size()), Array(dtype, values.size()),
                    Array(dtype, values.size())};
  for (Eigen::Index i = 0; i < values.size(); ++i) {
    const auto low = static_cast<double>(std::ceil(values[i].value() - values[i].error()));
    const auto high = static_cast<double>(std::floor(values[i].value() + values[i].error()));
    if (low > high) throw Error("it gives a fraction for an integer result; use rounded()");
    const bool is_held = holds(dtype, low) && holds(dtype, high) &&
                         (values[i].leeway() & (leeway::or_nan | leeway::or_infinity)) == 0;
    expected.element_leeway.push_back(is_held ? leeway::none : leeway::unspecified);
    expected.value.set(i, low);
    expected.low.set(i, low);
    expected.high.set(i, high);
  }
  return expected;
}

}  // namespace

template <class T>
Operands<T>::Operands(const Signature& signature, const Call& call)
    : signature_(signature),
      call_(call),
      dtype_(call.inputs[0].dtype()),
      held_(call.inputs.size()) {
  std::vector<InputSpec> shapes;
  for (const Values& input : call.inputs) {
    shapes.push_back(input.is_absent()
                         ? InputSpec::absent()
                         : InputSpec::tensor(input.dtype(), Layout::row_major(input.shape())));
  }
  binding_ = binding_of(signature, shapes, call.attrs).value_or(Binding{});
  for (std::size_t i = 0; i < held_.size(); ++i) {
    if (call.inputs[i].is_absent()) continue;
    held_[i].shape = shape_at(signature.inputs[i].shape, binding_).value_or(Dims{});
    held_[i].size = item_size(signature.inputs[i], held_[i].shape);
  }
}

template <class T>
void Operands<T>::hold(std::int64_t first, std::int64_t count) {
  for (std::size_t i = 0; i < held_.size(); ++i) {
    Held& held = held_[i];
    const Operand& input = signature_.inputs[i];
    const bool batched = input.shape.batched;
    if (held.size == 0 || (!batched && held.values.size() + held.indices.size() > 0)) continue;
    held.first = batched ? first : 0;
    const Array values = read_expanded(call_.inputs[i], held.shape, held.first * held.size,
                                       (batched ? count : 1) * held.size);
    if (input.contents.kind < Contents::Kind::indices) {
      held.values = bounded<T>(values, call_.accuracy);
    } else {
      held.indices = values.converted(i64);
    }
  }
}

template <class T>
Expected Operands<T>::expect(const Formula& formula, const Range& range) {
  result_ = range.result;
  const Operand& result = signature_.results[result_];
  const std::int64_t size = item_size(result, call_.results[result_].shape);
  std::int64_t largest = 1;
  for (std::size_t i = 0; i < held_.size(); ++i) {
    if (signature_.inputs[i].shape.batched) largest = std::max(largest, held_[i].size);
  }
  const std::int64_t first = range.begin / size;
  const std::int64_t end = (range.begin + range.count + size - 1) / size;
  const std::int64_t step = std::max<std::int64_t>(held_elements / largest, 1);
  Vector values((end - first) * size);
  for (std::int64_t begin = first; begin < end; begin += step) {
    const std::int64_t count = std::min(step, end - begin);
    hold(begin, count);
    items_ = is_pointwise(signature_) ? count : 1;
    for (item_ = begin; item_ < begin + count; item_ += items_) {
      target_ = values.data() + (item_ - first) * size;
      formula(*this);
      if (target_ != nullptr) throw Error(strfmt("it does not set {}", result.name));
    }
  }
  if (const DType dtype = call_.stored[result_]; !is_inexact(dtype)) {
    return expect_whole(dtype, values.segment(range.begin - first * size, range.count));
  }
  if (values.size() == range.count) return expect_bounded(call_, result_, values);
  return expect_bounded(call_, result_, values.segment(range.begin - first * size, range.count));
}

template <class T>
int Operands<T>::present_input(std::string_view name, bool of_indices) const {
  const int input = find_operand(signature_.inputs, "input", name);
  if (!has(name)) throw Error(strfmt("it reads {}, which this call leaves out", name));
  if ((signature_.inputs[input].contents.kind >= Contents::Kind::indices) != of_indices) {
    throw Error(strfmt("{} {}", name, of_indices ? "has no indices" : "is to be read by index()"));
  }
  return input;
}

template <class T>
std::int64_t Operands<T>::start_of(int input) const {
  const Held& held = held_[input];
  return signature_.inputs[input].shape.batched ? (item_ - held.first) * held.size : 0;
}

template <class T>
auto Operands<T>::operator[](std::string_view input) const -> Eigen::Map<const Vector> {
  const int at = present_input(input, false);
  return {held_[at].values.data() + start_of(at), held_[at].size * items_};
}

template <class T>
auto Operands<T>::matrix(std::string_view input) const -> Eigen::Map<const Matrix> {
  const Real* data = (*this)[input].data();
  const int at = present_input(input, false);
  const Dims& shape = held_[at].shape;
  const int rank = signature_.inputs[at].shape.named_rank();
  if (rank == 0) return {data, 1, items_};
  return {data, shape.product(shape.size() - rank, shape.size() - 1), shape.back()};
}

template <class T>
std::int64_t Operands<T>::index(std::string_view input, std::int64_t element) const {
  const int at = present_input(input, true);
  if (element < 0 || element >= held_[at].size) {
    throw Error(strfmt("it reads element {} of {}, which has {}", element, input, held_[at].size));
  }
  return held_[at].indices.template as<std::int64_t>()[start_of(at) + element];
}

template <class T>
bool Operands<T>::has(std::string_view input) const {
  return !call_.inputs[find_operand(signature_.inputs, "input", input)].is_absent();
}

template <class T>
std::int64_t Operands<T>::extent(std::string_view dim) const {
  if (const auto found = binding_.extents.find(dim); found != binding_.extents.end()) {
    return found->second;
  }
  std::vector<std::string> known;
  known.reserve(binding_.extents.size());
  for (const auto& entry : binding_.extents) known.push_back(entry.first);
  throw Error(unknown_name("dim", dim, known));
}

template <class T>
void Operands<T>::set(std::string_view result, const Real& value) {
  store(result, Matrix::Constant(1, 1, value));
}

template <class T>
void Operands<T>::store(std::string_view result, const Matrix& values) {
  const int at = find_operand(signature_.results, "result", result);
  const std::int64_t size = item_size(signature_.results[at], call_.results[at].shape) * items_;
  if (values.size() != size) {
    throw Error(strfmt("it gives {} values for the {} of {}", values.size(), size, result));
  }
  if (at != result_) return;
  if (target_ == nullptr) throw Error(strfmt("it sets {} twice", result));
  std::copy_n(values.data(), size, std::exchange(target_, nullptr));
}

template class Operands<double>;
template class Operands<long double>;

}  // namespace opcert
