// What each op takes, and what it computes.
#include "ops.h"

#include <opcert/custom_op.h>

using enum opcert::DType;
using Row = opcert::Operands<double>;

opcert::Op silu_and_mul_op() {
  return opcert::CustomOp("silu_and_mul", {f16, bf16})
      .input("x", "..., 2*n")
      .output("y", "..., n")
      .reference([](Row& row) {
        const auto n = row.extent("n");
        const Row::Vector gate = row["x"].head(n);
        // A kernel may round silu's result to 16 bits before it multiplies.
        const Row::Vector silu = may_round_to(row.dtype(), gate / (1 + (-gate).exp()));
        row.set("y", silu * row["x"].tail(n));
      });
}

opcert::Op add_rms_norm_op() {
  return opcert::CustomOp("add_rms_norm", {f16, bf16})
      .updates("x", "..., n")
      .updates("residual", "..., n")
      .input("weight", "n")
      .attr("eps", {1e-6, 1e-2})
      .reference([](Row& row) {
        const Row::Vector sum = row["x"] + row["residual"];
        const Row::Vector kept = may_round_to(row.dtype(), sum);
        const Row::Real scale = rsqrt(kept.square().mean() + row.number("eps"));
        row.set("residual", sum);
        row.set("x", may_round_to(row.dtype(), kept * scale) * row["weight"]);
      });
}

opcert::Op rotary_embedding_op() {
  return opcert::CustomOp("rotary_embedding", {f16, bf16})
      .updates("q", "..., heads, 2*half")
      .updates("k", "..., kv_heads, 2*half")
      .indices("positions", "...", "length")
      .input("cos_sin", "length, 2*half", {.low = -1, .high = 1})
      .dim("length", 1, 300)
      .reference([](Row& row) {
        const auto half = row.extent("half");
        const auto angles = row.matrix("cos_sin").row(row.index("positions"));
        for (const char* name : {"q", "k"}) {
          const auto heads = row.matrix(name);
          Row::Matrix turned(heads.rows(), heads.cols());
          for (Eigen::Index head = 0; head < heads.rows(); ++head) {
            const auto a = heads.row(head).head(half);
            const auto b = heads.row(head).tail(half);
            turned.row(head).head(half) = a * angles.head(half) - b * angles.tail(half);
            turned.row(head).tail(half) = b * angles.head(half) + a * angles.tail(half);
          }
          row.set(name, turned);
        }
      });
}
