// A plug-in with two ops of its own: one that can be swept and is wrong at 3, and one that works on
// rows.
#include <opcert/custom_op.h>
#include <opcert/plugin.h>

#include <cmath>

namespace {

using Row = opcert::Operands<double>;

opcert::Plugin own_ops() {
  const opcert::Op softsign =
      opcert::CustomOp("softsign", {opcert::f32})
          .input("x", "...")
          .output("y", "...")
          .reference([](Row& row) { row.set("y", row["x"] / (1 + row["x"].abs())); });
  const opcert::Op centre =
      opcert::CustomOp("centre", {opcert::f32})
          .input("x", "..., n")
          .output("y", "..., n")
          .reference([](Row& row) { row.set("y", row["x"] - row["x"].mean()); });
  return opcert::Plugin("own")
      .add(softsign, {.dtypes = {opcert::f32}},
           [](const opcert::KernelCall& call) {
             const opcert::View<const float> x = call.input(0);
             const opcert::View<float> y = call.output();
             for (std::int64_t i = 0; i < x.numel(); ++i) {
               y[i] = x[i] == 3 ? 0.7501F : x[i] / (1 + std::abs(x[i]));
             }
           })
      .add(centre, {}, [](const opcert::KernelCall&) { throw opcert::Unsupported("not written"); });
}

}  // namespace

OPCERT_EXPORT_PLUGIN(own_ops())
