// The kernels of a pointwise op, made from its functor:
//
//   struct Hypot {
//     static constexpr Signature signature{.arity = 2};
//     template <class T>
//     __device__ T operator()(T a, T b) const { return hypot(a, b); }
//   };
//
// T is the compute type: std::int64_t for bool and integers, float for f16, bf16 and f32, double,
// or a Complex. Only those that the signature's dtypes need are compiled. A mask arrives as 0 or 1.
#pragma once

#include <opcert/kernels/core/packed.h>
#include <opcert/kernels/core/walk.h>
#include <opcert/kernels/pointwise/map.h>

#include <cstdint>
#include <type_traits>
#include <utility>

namespace opcert::kernels::inline OPCERT_RUNTIME {

template <class T>
__device__ __forceinline__ T value_of(const Number& number) {
  if (number.dtype == DType::i64) return convert<T>(number.integer);
  return convert<T>(Complex<double>{number.parts[0], number.parts[1]});
}

template <int n>
struct GeneralMap {
  WideIndexer<n> indexer;
  std::int64_t count;
  Fixed<char*, n> data;
  Fixed<Access, max_operands> accesses;
  Fixed<Number, max_operands> numbers;
};

template <class T, int n>
struct GeneralElement {
  Fixed<T, n - 1> inputs;
  std::int64_t out_offset;
};

// Out of line, so that all ops of one arity share it.
template <class T, int n>
OPCERT_OUT_OF_LINE GeneralElement<T, n> read_element(const GeneralMap<n>& map, std::int64_t index) {
  const Fixed<std::int64_t, n> at = map.indexer.offsets(index);
  GeneralElement<T, n> result{.out_offset = at[0]};
  for (int i = 1; i < n; ++i) {
    const Access access = map.accesses[i];
    const T value = map.data[i] != nullptr ? load_as<T>(map.data[i], at[i], access.stored)
                                           : value_of<T>(map.numbers[i]);
    result.inputs[i - 1] = access.via != access.stored ? narrowed(value, access.via) : value;
  }
  return result;
}

template <class Op, class T, int... inputs>
__global__ void map_general(__grid_constant__ InPlace<GeneralMap<sizeof...(inputs) + 1>> map,
                            __grid_constant__ InPlace<Op> op) {
  if (thread_index() >= map.count) return;
  const auto element = read_element<T>(map, thread_index());
  const T value = convert<T>(op(element.inputs[inputs]...));
  const Access access = map.accesses[0];
  store_as(map.data[0], element.out_offset, access.stored,
           access.via != access.stored ? narrowed(value, access.via) : value);
}

template <class T, class Op, int... inputs>
void enqueue_general(const Call& call, const Map& map, const Op& op,
                     std::integer_sequence<int, inputs...> /*inputs*/) {
  constexpr int n = sizeof...(inputs) + 1;
  const Loop& loop = map.loop;
  const GeneralMap<n> arguments{WideIndexer<n>::of(loop),
                                loop.numel(),
                                {loop.data[0], loop.data[inputs + 1]...},
                                map.accesses,
                                map.numbers};
  enqueue(call, map_general<Op, T, inputs...>, threads_for(loop.numel()), arguments, op);
}

// A functor that serves many ops has a member `fn`, and gives each op's value with `as(fn, ...)`.
// It lists as `using Common = Choices<...>` those for which a call and a switch for each element
// would cost more than the memory does.
template <auto... fns>
struct Choices {};

template <class Op>
concept Chooses = requires { typename Op::Common; };

template <auto... fns, class Fn, class Op, class... Quads>
OPCERT_OUT_OF_LINE Quad on_quads(Choices<fns...> /*common*/, Fn fn, const Op& op, Quads... inputs) {
  Quad result;
  const auto each = [&](auto chosen) {
    OPCERT_UNROLL
    for (int k = 0; k < quad_size; ++k) result[k] = op.as(chosen.value, inputs[k]...);
    return true;
  };
  if (((fn == fns && each(std::integral_constant<Fn, fns>{})) || ...)) return result;
  OPCERT_UNROLL
  for (int k = 0; k < quad_size; ++k) result[k] = op(inputs[k]...);
  return result;
}

// Applies `Op` to runs whose elements are stored as T, for Walk.
template <class Op, class T, class Inputs = std::make_integer_sequence<int, Op::signature.arity>>
struct MapRuns;

template <class Op, class T, int... inputs>
struct MapRuns<Op, T, std::integer_sequence<int, inputs...>> {
  static constexpr int arity = Op::signature.arity;
  static constexpr bool predicate = Op::signature.predicate;
  static constexpr unsigned masks = Op::signature.bool_inputs;
  static constexpr int size = sizeof(T);
  static constexpr int width = run_width(size);
  static constexpr bool light = arity + (Chooses<Op> ? 1 : 0) <= 2;
  using Out = std::conditional_t<predicate, Bool, T>;
  template <int i>
  using In = std::conditional_t<((masks >> i) & 1U) != 0, Bool, T>;
  template <class Stored>
  using Quads = Fixed<Packed<Stored>, width / quad_size>;

  static MapRuns of(const Map& map, const Op& op) {
    MapRuns f{op};
    for (int i = 0; i < arity; ++i) {
      if (map.loop.data[i + 1] != nullptr) continue;
      const Number& number = map.numbers[i + 1];
      const float value = number.dtype == i64 ? static_cast<float>(number.integer)
                                              : static_cast<float>(number.parts[0]);
      f.numbers[i] = predicate ? static_cast<float>(T(value)) : value;
      f.plain |= 1U << i;
    }
    return f;
  }

  __device__ bool reads(int input) const { return arity == 1 || ((plain >> input) & 1U) == 0; }

  __device__ __forceinline__ RunBits<Out, width> operator()(
      RunBits<In<inputs>, width>... runs) const {
    Quads<Out> result;
    OPCERT_UNROLL
    for (int k = 0; k < width / quad_size; ++k) {
      result[k] =
          Packed<Out>::of(compute(argument<inputs>(same_bits<Quads<In<inputs>>>(runs)[k])...));
    }
    return same_bits<RunBits<Out, width>>(result);
  }

  template <int input>
  __device__ __forceinline__ Quad argument(Packed<In<input>> stored) const {
    const float number = numbers[input];
    return reads(input) ? stored.widened() : Quad{number, number, number, number};
  }

  template <class... Arguments>
  __device__ __forceinline__ Quad compute(const Arguments&... arguments) const {
    if constexpr (Chooses<Op>) {
      return on_quads(typename Op::Common{}, op.fn, op, arguments...);
    } else {
      Quad values;
      OPCERT_UNROLL
      for (int k = 0; k < quad_size; ++k) values[k] = convert<float>(op(arguments[k]...));
      return values;
    }
  }

  Op op;
  Fixed<float, arity> numbers;
  unsigned plain;  // a bit for each input that is a plain number
};

template <class T, class Op>
void enqueue_runs(const Call& call, const Map& map, const Op& op) {
  enqueue_walk(call, Tiling::of(map.loop), MapRuns<Op, T>::of(map, op));
}

// Runs `op` as planned. Ops that share a functor have signatures of their own, which agree with the
// functor's in arity, masks and `predicate`.
template <class Op>
void apply(const Call& call, const Map& map, const Op& op) {
  constexpr DTypeSet dtypes = Op::signature.dtypes;
  constexpr std::make_integer_sequence<int, Op::signature.arity> inputs;
  if (map.loop.operands == 0) return;
  if constexpr (dtypes.contains(f32)) {
    if (map.path != Path::general) {
      if (map.common == f16) return enqueue_runs<__half>(call, map, op);
      if (map.common == bf16) return enqueue_runs<__nv_bfloat16>(call, map, op);
      return enqueue_runs<float>(call, map, op);
    }
    if (map.common == f64) return enqueue_general<double>(call, map, op, inputs);
    if (is_floating(map.common)) return enqueue_general<float>(call, map, op, inputs);
  }
  if constexpr (dtypes.contains(c64)) {
    if (map.common == c64) return enqueue_general<Complex<float>>(call, map, op, inputs);
    if (map.common == c128) return enqueue_general<Complex<double>>(call, map, op, inputs);
  }
  if constexpr (dtypes.contains(i64) || dtypes.contains(boolean)) {
    enqueue_general<std::int64_t>(call, map, op, inputs);
  }
}

// Runs `op` on the call's first inputs.
template <class Op>
void apply(const Call& call, const Op& op) {
  apply(call, plan_map(call, Op::signature), op);
}

// The registry's entry for an op without attributes: {"hypot", pointwise<Hypot>}.
template <class Op>
void pointwise(const Call& call) {
  apply(call, Op{});
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
