// round, with and without decimals.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/pointwise/engine.h>

#include <cmath>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

struct Round {
  static constexpr Signature signature{.out = OutDType::same};

  template <class T>
  __device__ T operator()(T x) const {
    return rint(x);
  }
};

struct RoundDecimals {
  static constexpr Signature signature = Round::signature;

  template <class T>
  __device__ T operator()(T x) const {
    const auto scale = static_cast<T>(power);
    return negative ? rint(x / scale) * scale : rint(x * scale) / scale;
  }

  double power;  // 10 to the magnitude of decimals
  bool negative;
};

void round_op(const Call& call) {
  const View x = call.tensor(0);
  const auto decimals = static_cast<double>(call.integer("decimals", 0));
  if (is_integer(x.dtype)) {
    if (call.given("decimals")) throw Refused("decimals is for floating dtypes only");
    const View out = call.result(x.dtype, x.shape);
    check_aliasing(out, x);
    copy_views(call, std::array{Transfer{out, x}});
  } else if (decimals == 0) {
    apply(call, Round{});
  } else {
    apply(call, RoundDecimals{std::pow(10.0, std::abs(decimals)), decimals < 0});
  }
}

}  // namespace

Family round_family() {
  return {{{"round", round_op}}, {pointwise_paths.begin(), pointwise_paths.end()}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
