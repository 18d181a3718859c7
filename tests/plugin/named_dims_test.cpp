// Custom ops with several named dims: attention, a convolution and a quantiser.
#include <opcert/custom_op.h>
#include <opcert/harness/gtest/suite.h>

#include <gtest/gtest.h>

#include <cmath>

namespace opcert {
namespace {

using Row = Operands<double>;

std::string findings_of(const Op& op, const Kernel& kernel, std::int64_t most_elements = 1200) {
  const Domain domain{.forms = 1U << static_cast<unsigned>(CallForm::out),
                      .layouts = Layouts::contiguous,
                      .max_elements = most_elements};
  const SuiteResult result =
      Suite(Plugin("mine").add(op, domain, kernel), {.profile = Profile::quick, .findings = ""})
          .conform(op.spec.name, "");
  EXPECT_GT(result.passed, result.failures.empty() ? 300 : 0);
  std::string all;
  for (const std::string& failure : result.failures) all += failure;
  return all;
}

#define EXPECT_FINDS(findings, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, findings)

Op grouped_attention() {
  const OperandOptions ordinary{.low = -4, .high = 4, .bounded = true};
  return CustomOp("grouped_attention", {f32})
      .input("q", "groups*ratio, queries, head_size", ordinary)
      .input("k", "groups, keys, head_size", ordinary)
      .input("v", "groups, keys, head_size", ordinary)
      .output("out", "groups*ratio, queries, head_size")
      .dim({"groups", DimRole::batch, 1})
      .dim({"ratio", DimRole::small, 1, 8})
      .dim({"keys", DimRole::summed, 1})
      .dim({"head_size", DimRole::summed, 1, 256})
      .number("scale", 0.01, 1)
      .reference([](Row& all) {
        const auto keys = all.extent("keys");
        const auto q = all.matrix("q");
        Row::Matrix out(q.rows(), q.cols());
        for (Eigen::Index row = 0; row < q.rows(); ++row) {
          const auto first = row / all.extent("queries") / all.extent("ratio") * keys;
          const auto k = all.matrix("k").middleRows(first, keys);
          const auto v = all.matrix("v").middleRows(first, keys);
          const Row::Vector scores =
              (k.rowwise() * q.row(row)).rowwise().sum() * all.number("scale");
          const Row::Vector weights = (scores - scores.maxCoeff()).exp();
          out.row(row) = (v.colwise() * weights).colwise().sum() / weights.sum();
        }
        all.set("out", out);
      });
}

// With an online softmax. A path for one query takes at most `decode_keys` keys.
Kernel attention_kernel(std::int64_t decode_keys) {
  return [=](const KernelCall& call) {
    const View<const float> q = call.input(0);
    const View<const float> k = call.input(1);
    const View<const float> v = call.input(2);
    const View<float> out = call.output();
    const std::int64_t queries = q.shape[1];
    const std::int64_t size = q.shape[2];
    const std::int64_t keys = queries == 1 ? std::min(k.shape[1], decode_keys) : k.shape[1];
    const auto scale = static_cast<float>(call.number("scale"));
    for (std::int64_t row = 0; row < q.rows(); ++row) {
      const std::int64_t first = row / queries / (q.shape[0] / k.shape[0]) * k.shape[1];
      std::vector<float> sums(size);
      float top = -INFINITY;
      float total = 0;
      for (std::int64_t key = first; key < first + keys; ++key) {
        float score = 0;
        for (std::int64_t i = 0; i < size; ++i) score += q[row * size + i] * k[key * size + i];
        const float fade = std::exp(top - std::max(top, score * scale));
        top = std::max(top, score * scale);
        const float weight = std::exp(score * scale - top);
        total = total * fade + weight;
        for (std::int64_t i = 0; i < size; ++i)
          sums[i] = sums[i] * fade + weight * v[key * size + i];
      }
      for (std::int64_t i = 0; i < size; ++i) out[row * size + i] = sums[i] / total;
    }
  };
}

TEST(NamedDims, RightAttentionPasses) {
  EXPECT_EQ(findings_of(grouped_attention(), attention_kernel(1 << 30), 600), "");
}

TEST(NamedDims, QuickFindsAFaultThatNeeds129KeysAndOneQuery) {
  const std::string findings = findings_of(grouped_attention(), attention_kernel(128), 600);
  EXPECT_FINDS(findings, "f32[1,129,1]");
  EXPECT_FINDS(findings, "fails only when keys is longer than 128 and queries is 1\n");
}

Op strided_convolution() {
  return CustomOp("strided_convolution", {f32})
      .input("x", "..., channels, n")
      .input("weight", "filters, channels, k")
      .input("bias", "filters?", {.optional = true})
      .output("y", "..., filters, (n - k)/stride + 1")
      .attr("stride", {1, 2, 3})
      .dim({"channels", DimRole::summed, 1})
      .dim({"k", DimRole::small, 1, 7})
      .where("n >= k")
      .reference([](Row& image) {
        const auto channels = image.extent("channels");
        const auto k = image.extent("k");
        const auto stride = image.extent("stride");
        Row::Matrix y(image.extent("filters"), (image.extent("n") - k) / stride + 1);
        for (Eigen::Index filter = 0; filter < y.rows(); ++filter) {
          const auto taps = image.matrix("weight").middleRows(filter * channels, channels);
          for (Eigen::Index at = 0; at < y.cols(); ++at) {
            y(filter, at) = (image.matrix("x").middleCols(at * stride, k) * taps).sum();
          }
          if (image.has("bias")) y.row(filter) += image["bias"][filter];
        }
        image.set("y", y);
      });
}

// It takes at most `most_taps` taps of a strided window.
Kernel convolution_kernel(std::int64_t most_taps) {
  return [=](const KernelCall& call) {
    const View<const float> x = call.input(0);
    const View<const float> weight = call.input(1);
    const View<const float> bias = call.is_tensor(2) ? call.input(2) : View<const float>();
    const View<float> y = call.output();
    const std::int64_t stride = call.integer("stride");
    const std::int64_t channels = weight.shape[1];
    const std::int64_t k = weight.shape[2];
    for (std::int64_t i = 0; i < y.numel(); ++i) {
      const std::int64_t filter = i / y.columns() % weight.shape[0];
      const std::int64_t image = i / y.columns() / weight.shape[0];
      float sum = call.is_tensor(2) ? bias[filter % bias.numel()] : 0;
      for (std::int64_t c = 0; c < channels; ++c) {
        for (std::int64_t tap = 0; tap < (stride > 1 ? std::min(k, most_taps) : k); ++tap) {
          sum += x[(image * channels + c) * x.columns() + i % y.columns() * stride + tap] *
                 weight[(filter * channels + c) * k + tap];
        }
      }
      y[i] = sum;
    }
  };
}

TEST(NamedDims, AStridedConvolutionPassesUnlessItDropsATap) {
  EXPECT_EQ(findings_of(strided_convolution(), convolution_kernel(7), 300), "");
  const std::string findings = findings_of(strided_convolution(), convolution_kernel(5), 300);
  EXPECT_FINDS(findings, "f32[1,1,6]");
  EXPECT_FINDS(findings, "fails only when k is above 5 and stride is above 1\n");
}

TEST(NamedDims, AnIntegerResultMayBeEitherNeighbourOfATieAndNoOther) {
  const Op op =
      CustomOp("quantise", {f32})
          .input("x", "..., n", {.low = -60, .high = 60, .bounded = true})
          .input("scale", "...", {.low = 0.5, .high = 4, .bounded = true})
          .output("codes", "..., n", i8)
          .reference([](Row& row) {
            const Row::Vector scaled = row["x"] / row["scale"][0];
            row.set("codes", scaled.unaryExpr([](const Row::Real& x) { return rounded(x); }));
          });
  const auto kernel = [](float (*to_whole)(float)) -> Kernel {
    return [=](const KernelCall& call) {
      const View<const float> x = call.input(0);
      const View<const float> scale = call.input(1);
      const View<std::int8_t> codes = call.output();
      for (std::int64_t i = 0; i < x.numel(); ++i) {
        codes[i] = static_cast<std::int8_t>(to_whole(x[i] * (1 / scale[i / x.columns()])));
      }
    };
  };
  EXPECT_EQ(findings_of(op, kernel([](float x) { return std::nearbyint(x); }), 300), "");
  EXPECT_FINDS(findings_of(op, kernel([](float x) { return std::trunc(x); }), 300), "wrong_value");
}

}  // namespace
}  // namespace opcert
