// Tensors made from plain numbers: fill and arange, and the constants of other ops.
#include <opcert/kernels/movement/constant.h>

#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/layers/plain.h>
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/pointwise/map.h>
#include <opcert/kernels/rows/plan.h>

#include <cmath>
#include <string>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

template <class T>
__global__ void store_number(void* target, DType dtype, T number) {
  store_as(target, 0, dtype, number);
}

void fill(const Call& call) {
  const View x = call.tensor(0);
  const bool is_tensor = call.input(1).kind == OPCERT_VALUE_TENSOR;
  if (!is_tensor) check_constant(call.input(1), x.dtype);
  if (is_tensor && call.tensor(1).rank() > 0) throw Refused("the value must have no dims");
  const View out = call.result(x.dtype, x.shape);
  if (out.numel() == 0) return;
  const View value = is_tensor ? call.tensor(1) : constant_tensor(call, call.input(1), x.dtype);
  const Transfer transfer{out, value.expanded(out.shape)};
  check_aliasing(out, transfer.source);
  copy_views(call, {&transfer, 1});
}

bool is_whole(const opcert_value& value) {
  return value.kind == OPCERT_VALUE_BOOL || value.kind == OPCERT_VALUE_INTEGER;
}

bool overflows(double value, DType dtype) {
  const DTypeInfo& type = info(dtype);
  if (is_inexact(dtype)) {
    const double largest = std::ldexp(1 - std::ldexp(1.0, -type.digits), type.max_exponent);
    return std::isfinite(value) && std::abs(value) > largest;
  }
  const double limit = std::ldexp(1.0, type.digits);
  return std::isnan(value) || value < (dtype == u8 ? 0 : -limit) || value >= limit;
}

// T is f64, or u64 for integers, which wrap.
template <class T>
struct Progression {
  __device__ void operator()(std::int64_t i) const {
    using Value = std::conditional_t<std::is_integral_v<T>, std::int64_t, T>;
    const T value = i == 0 ? start : start + static_cast<T>(i) * step;
    out.write(i * out.strides[0], static_cast<Value>(value));
  }

  Strided out;
  T start;
  T step;
};

std::uint64_t whole_attr(const Call& call, const char* name) {
  const opcert_value& value = call.attr(name);
  if (is_whole(value)) return value.integer;
  require(value.real == std::trunc(value.real) && std::abs(value.real) < 0x1p63,
          "a range of integers must have whole numbers");
  return static_cast<std::int64_t>(value.real);
}

void arange(const Call& call) {
  const double start = real_attr(call, "start", 0);
  const double end = real_attr(call, "end", NAN);
  const double step = real_attr(call, "step", 1);
  require(std::isfinite(start) && std::isfinite(end), "start and end must be finite");
  require(step > 0 ? end >= start : step < 0 && end <= start, "the step must lead to the end");
  const double steps = std::ceil((end - start) / step);
  require(steps < 0x1p62, "there are too many steps");
  const bool wholes =
      is_whole(call.attr("start")) && is_whole(call.attr("end")) && is_whole(call.attr("step"));
  const DType dtype = asked_dtype(call).value_or(call.has_out() ? call.out().dtype
                                                 : wholes       ? i64
                                                                : f32);
  require(dtype != boolean, "there is no range of bool");
  if (is_floating(dtype)) {
    const View out = call.result(dtype, {static_cast<std::int64_t>(steps)});
    return for_each_index(call, out.numel(), Progression<double>{Strided::of(out), start, step});
  }
  if (!is_integer(dtype)) throw Unsupported("there is no kernel for a range of that dtype");
  const std::uint64_t first = whole_attr(call, "start");
  const std::uint64_t stride = whole_attr(call, "step");
  const std::uint64_t way = whole_attr(call, "end") - first;
  const std::uint64_t count = way == 0 ? 0 : 1 + (step > 0 ? (way - 1) / stride : ~way / -stride);
  require(count < 1ULL << 62U, "there are too many steps");
  const View out = call.result(dtype, {static_cast<std::int64_t>(count)});
  for_each_index(call, out.numel(), Progression<std::uint64_t>{Strided::of(out), first, stride});
}

}  // namespace

void check_constant(const opcert_value& value, DType dtype) {
  if (!is_whole(value) && value.kind != OPCERT_VALUE_REAL && value.kind != OPCERT_VALUE_COMPLEX) {
    throw Refused("the value must be a number");
  }
  if (dtype == boolean || (dtype == i64 && is_whole(value))) return;
  // PyTorch lets a negative integer wrap into u8.
  const double real = dtype == u8 && is_whole(value) ? std::abs(value.real) : value.real;
  if (overflows(real, dtype) ||
      (is_complex(dtype) ? overflows(value.imaginary, dtype) : value.imaginary != 0)) {
    throw Refused("the value overflows " + std::string(name(dtype)));
  }
}

View constant_tensor(const Call& call, const opcert_value& value, DType dtype) {
  void* const memory = call.scratch(size_of(dtype));
  if (is_whole(value)) {
    enqueue(call, store_number<std::int64_t>, threads_for(1), memory, dtype, value.integer);
  } else {
    enqueue(call, store_number<Complex<double>>, threads_for(1), memory, dtype,
            Complex<double>{value.real, value.imaginary});
  }
  return {.data = static_cast<char*>(memory), .dtype = dtype};
}

Family constant_family() { return {{{"fill", fill}, {"arange", arange}}, {}}; }

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
