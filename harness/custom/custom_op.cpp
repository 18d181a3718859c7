#include <opcert/harness/custom/custom_op.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace opcert {
namespace {

// Inputs are read about this many elements at a time, which stay in the cache.
constexpr std::int64_t held_elements = 2048;

std::int64_t item_size(const custom::Operand& operand, const Dims& shape) {
  return shape.product(shape.size() - static_cast<int>(operand.pattern.terms.size()), shape.size());
}

template <class Action>
auto of_op(const std::string& op, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(strfmt("custom op \"{}\": {}", op, error.what()));
  }
}

custom::Pattern parse_shape(const std::string& op, std::string_view shape) {
  return of_op(op, [&] { return custom::Pattern::parse(shape); });
}

}  // namespace

template <class T>
Operands<T>::Operands(const custom::Signature& signature, const Call& call)
    : signature_(signature),
      call_(call),
      dtype_(call.inputs[0].dtype()),
      held_(call.inputs.size()) {
  for (std::size_t i = 0; i < held_.size(); ++i) {
    if (call.inputs[i].is_absent()) continue;
    signature.inputs[i].pattern.match(call.inputs[i].shape(), binding_);
    held_[i].size = item_size(signature.inputs[i], call.inputs[i].shape());
  }
}

template <class T>
void Operands<T>::hold(std::int64_t first, std::int64_t count) {
  for (std::size_t i = 0; i < held_.size(); ++i) {
    Held& held = held_[i];
    const custom::Operand& input = signature_.inputs[i];
    const bool batched = input.pattern.batched;
    if (held.size == 0 || (!batched && held.values.size() + held.indices.size() > 0)) continue;
    held.first = batched ? first : 0;
    const Array values =
        call_.inputs[i].read(held.first * held.size, (batched ? count : 1) * held.size);
    if (input.index_limit.empty()) {
      held.values = bounded<T>(values, call_.accuracy);
    } else {
      held.indices = values.converted(i64);
    }
  }
}

template <class T>
Expected Operands<T>::expect(const Formula& formula, const Range& range) {
  result_ = range.result;
  const custom::Operand& result = signature_.results[result_];
  const std::int64_t size = item_size(result, call_.results[result_].shape);
  std::int64_t largest = 1;
  for (std::size_t i = 0; i < held_.size(); ++i) {
    if (signature_.inputs[i].pattern.batched) largest = std::max(largest, held_[i].size);
  }
  const std::int64_t first = range.begin / size;
  const std::int64_t end = (range.begin + range.count + size - 1) / size;
  const std::int64_t step = std::max<std::int64_t>(held_elements / largest, 1);
  Vector values((end - first) * size);
  for (std::int64_t begin = first; begin < end; begin += step) {
    const std::int64_t count = std::min(step, end - begin);
    hold(begin, count);
    items_ = signature_.is_pointwise() ? count : 1;
    for (item_ = begin; item_ < begin + count; item_ += items_) {
      target_ = values.data() + (item_ - first) * size;
      formula(*this);
      if (target_ != nullptr) throw Error(strfmt("it does not set {}", result.name));
    }
  }
  if (values.size() == range.count) return expect_bounded(call_, result_, values);
  return expect_bounded(call_, result_, values.segment(range.begin - first * size, range.count));
}

template <class T>
int Operands<T>::present_input(std::string_view name, bool of_indices) const {
  const int input = custom::find_operand(signature_.inputs, "input", name);
  if (!has(name)) throw Error(strfmt("it reads {}, which this call leaves out", name));
  if (signature_.inputs[input].index_limit.empty() == of_indices) {
    throw Error(strfmt("{} {}", name, of_indices ? "has no indices" : "is to be read by index()"));
  }
  return input;
}

template <class T>
std::int64_t Operands<T>::start_of(int input) const {
  const Held& held = held_[input];
  return signature_.inputs[input].pattern.batched ? (item_ - held.first) * held.size : 0;
}

template <class T>
auto Operands<T>::operator[](std::string_view input) const -> Eigen::Map<const Vector> {
  const int at = present_input(input, false);
  return {held_[at].values.data() + start_of(at), held_[at].size * items_};
}

template <class T>
auto Operands<T>::matrix(std::string_view input) const -> Eigen::Map<const Matrix> {
  const Real* data = (*this)[input].data();
  const Dims shape = signature_.inputs[present_input(input, false)].pattern.item_shape(binding_);
  if (shape.empty()) return {data, 1, items_};
  return {data, shape.product(0, shape.size() - 1), shape.back()};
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
  return !call_.inputs[custom::find_operand(signature_.inputs, "input", input)].is_absent();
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
  const int at = custom::find_operand(signature_.results, "result", result);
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

CustomOp::CustomOp(std::string name, DTypeSet dtypes) : signature_{std::move(name), dtypes} {}

CustomOp& CustomOp::input(std::string name, std::string_view shape, const OperandOptions& options) {
  signature_.inputs.push_back({std::move(name), parse_shape(signature_.name, shape), options});
  return *this;
}

CustomOp& CustomOp::updates(std::string name, std::string_view shape,
                            const OperandOptions& options) {
  const auto position = static_cast<int>(signature_.inputs.size());
  input(std::move(name), shape, options);
  signature_.results.emplace_back(signature_.inputs.back()).updates = position;
  return *this;
}

CustomOp& CustomOp::indices(std::string name, std::string_view shape, std::string limit,
                            DType dtype) {
  input(std::move(name), shape, {.dtype = dtype});
  signature_.inputs.back().index_limit = std::move(limit);
  return *this;
}

CustomOp& CustomOp::output(std::string name, std::string_view shape, std::optional<DType> dtype) {
  signature_.results.push_back(
      {std::move(name), parse_shape(signature_.name, shape), {.dtype = dtype}});
  return *this;
}

CustomOp& CustomOp::attr(std::string name, std::vector<Attr> values) {
  signature_.attrs.emplace_back(std::move(name), std::move(values));
  return *this;
}

CustomOp& CustomOp::dim(std::string name, std::int64_t least, std::int64_t most) {
  signature_.bounds.insert_or_assign(std::move(name), std::pair(least, most));
  return *this;
}

CustomOp& CustomOp::in_place() {
  signature_.in_place = true;
  return *this;
}

CustomOp& CustomOp::validated() {
  signature_.validated = true;
  return *this;
}

Op CustomOp::reference(std::function<void(Operands<double>&)> formula,
                       std::function<void(Operands<long double>&)> for_f64) const {
  const auto op = std::make_shared<const custom::Signature>(signature_);
  of_op(op->name, [&] {
    op->check();
    if (!formula) throw Error("its formula is an empty function");
    if (op->dtypes.contains(f64) && !for_f64) {
      throw Error("f64 needs the formula for long double too, as the second argument");
    }
  });
  Reference reference{.op = op->name};
  reference.expect = [op, narrow = std::move(formula), wide = std::move(for_f64)](
                         const Call& call, const Range& range) {
    return call.inputs[0].dtype() == f64 ? Operands<long double>(*op, call).expect(wide, range)
                                         : Operands<double>(*op, call).expect(narrow, range);
  };
  reference.granule = [op](const Call& call, int result) {
    return std::max<std::int64_t>(item_size(op->results[result], call.results[result].shape), 1);
  };
  return {custom::spec_of(*op), std::move(reference)};
}

}  // namespace opcert
