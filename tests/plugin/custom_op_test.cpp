// Custom ops: their bounds, the calls that are drawn for them, and declarations that make no sense.
#include <opcert/custom_op.h>
#include <opcert/harness/gtest/suite.h>
#include <opcert/harness/tensor.h>

#include <gtest/gtest.h>

namespace opcert {
namespace {

using Row = Operands<double>;

SuiteResult run_quick(const Op& op, const Kernel& kernel) {
  const Plugin plugin = Plugin("mine").add(op, {.max_elements = 600}, kernel);
  return Suite(plugin, {.profile = Profile::quick, .findings = ""}).conform(op.spec.name, "");
}

void expect_right(const SuiteResult& result) {
  EXPECT_EQ(result.failures, std::vector<std::string>{});
  EXPECT_GT(result.passed, 50);
}

void expect_text(const std::string& text, const char* part) {
  EXPECT_NE(text.find(part), std::string::npos) << text;
}

void expect_finding(const SuiteResult& result, const char* part) {
  std::string all;
  for (const std::string& failure : result.failures) all += failure;
  expect_text(all, part);
}

template <class T, class Compute>
void axpy(const KernelCall& call) {
  const View<const T> x = call.input(0);
  const View<const T> y = call.is_tensor(1) ? call.input(1) : View<const T>();
  const View<T> out = call.output();
  for (std::int64_t i = 0; i < x.numel(); ++i) {
    const Compute product = static_cast<Compute>(call.number("a")) * x[i];
    out[i] = call.is_tensor(1) ? product + y[i] : product;
  }
}

TEST(CustomOp, MayBePointwiseInF64WithAnOptionalInput) {
  const auto formula = [](auto& at) {
    const auto product = (at["x"] * at.number("a")).eval();
    at.set("out", at.has("y") ? (product + at["y"]).eval() : product);
  };
  const Op op = CustomOp("axpy", {f64})
                    .input("x", "...")
                    .input("y", "...", {.optional = true})
                    .output("out", "...")
                    .attr("a", {0.1, -3.0})
                    .in_place()
                    .reference(formula, formula);
  expect_right(run_quick(op, axpy<double, double>));
  expect_finding(run_quick(op, axpy<double, float>), "wrong_value");
}

CustomOp row_sum() { return CustomOp("row_sum", {f32}).input("x", "..., n").output("sum", "..."); }
void sum_formula(Row& row) { row.set("sum", row["x"].sum()); }

Kernel summing_up_to(std::int64_t most) {
  return [=](const KernelCall& call) {
    const View<const float> x = call.input(0);
    for (std::int64_t row = 0; row < x.rows(); ++row) {
      float sum = 0;
      for (std::int64_t i = 0; i < std::min(x.columns(), most); ++i)
        sum += x[row * x.columns() + i];
      View<float>(call.output())[row] = sum;
    }
  };
}

TEST(CustomOp, MayBeRowWiseAndShrinksToTheThreshold) {
  const Op op = row_sum().reference(sum_formula);
  expect_right(run_quick(op, summing_up_to(1000)));
  expect_finding(run_quick(op, summing_up_to(32)), "f32[33]");
}

// By hand: [[1, 2], [3, 4]] times [5, 6] is [17, 39].
TEST(CustomOp, MaySeeWholeTensorsAndRefuseShapes) {
  const Op op = CustomOp("mat_vec", {f32})
                    .input("a", "m, k")
                    .input("v", "k")
                    .output("out", "m")
                    .validated()
                    .reference([](Row& all) {
                      Row::Vector out(all.extent("m"));
                      for (Eigen::Index i = 0; i < out.size(); ++i) {
                        out[i] = (all.matrix("a").row(i).transpose() * all["v"]).sum();
                      }
                      all.set("out", out);
                    });
  const Device host = Device::host();
  const auto passes = [&](double last) {
    return check_results(op, {output({2}).data({17, last}).build(host)},
                         {input({2, 2}).arange(1).build(host), input({2}).arange(5).build(host)})
        .passed();
  };
  EXPECT_TRUE(passes(39));
  EXPECT_FALSE(passes(39.00001));
  expect_finding(run_quick(op, [](const KernelCall&) {}), "accepted_invalid");
}

TEST(CustomOp, DrawsBoundedIndicesAndSlicesOfOneBuffer) {
  const Op op = CustomOp("rotary", {f16})
                    .updates("q", "..., heads, 2*half")
                    .updates("k", "..., kv_heads, 2*half")
                    .indices("positions", "...", "length")
                    .input("table", "length, 2*half")
                    .dim("length", 1, 40)
                    .reference([](Row&) {});
  const Plan plan(op.spec, {.ranks = ranks({3}), .layouts = Layouts::unit_inner}, Profile::quick);
  int interleaved = 0;
  for (std::int64_t i = 0; i < plan.size(); ++i) {
    const Case test = plan.at(i);
    validate_indices(op.spec, test);
    ASSERT_LE(test.inputs[3].shape()[0], 40);
    const InputSpec& q = test.inputs[0];
    const InputSpec& k = test.inputs[1];
    interleaved += q.storage == 0 && k.storage == 0 && q.shape()[1] != k.shape()[1] &&
                   q.shape()[0] > 1 && k.layout.offset < q.layout.span_end();
  }
  EXPECT_GT(interleaved, 0);
}

TEST(CustomOp, SaysWhatIsWrongWithADeclaration) {
  const auto refused = [](const std::function<CustomOp()>& declare, const char* cause) {
    try {
      declare().reference(sum_formula);
      ADD_FAILURE() << "accepted: " << cause;
    } catch (const Error& error) {
      expect_text(error.what(), cause);
    }
  };
  refused([] { return row_sum().input("y", "n, ..."); }, R"("..." in shape "n, ...")");
  refused([] { return row_sum().input("y", "n+"); }, R"(in shape "n+")");
  refused([] { return row_sum().input("x", "n"); }, "the name x is used twice");
  refused([] { return row_sum().output("y", "..., m"); }, "gives dim m its extent");
  refused([] { return row_sum().output("y", "n"); }, "and so y must");
  refused([] { return row_sum().attr("a", {1, 0.5}); }, "of one type");
  refused([] { return CustomOp("op", {f32}).input("x", "n"); }, "it has no output");
  refused([] { return CustomOp("op", {i32}).updates("x", "n"); }, "its dtypes must be among");
  refused([] { return CustomOp("op", {f64}).updates("x", "n"); }, "for long double too");
}

TEST(CustomOp, AMistakeInTheFormulaIsNoFindingOfTheKernel) {
  const auto with = [](const std::function<void(Row&)>& formula) {
    const SuiteResult result = run_quick(row_sum().reference(formula), summing_up_to(1000));
    EXPECT_EQ(result.failed, 0);
    return result;
  };
  expect_finding(with([](Row&) {}), "the reference of row_sum failed: it does not set sum");
  expect_finding(with([](Row& row) { row.set("sum", row["y"]); }), "unknown input \"y\"");
  expect_finding(with([](Row& row) { row.set("sum", row["x"]); }), "values for the 1 of sum");

  Op taken = row_sum().reference(sum_formula);
  taken.spec.name = "round";
  expect_finding(run_quick(taken, summing_up_to(1)), "opcert has an op of this name");
  taken.spec.name = "../up";
  expect_finding(run_quick(taken, summing_up_to(1)), "letters, digits and underscores");
}

}  // namespace
}  // namespace opcert
