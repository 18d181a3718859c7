// batch_norm, group_norm and instance_norm, whose input is [batch, channel, ...].
#include <opcert/specs/ops/along.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>

#include <numeric>
#include <set>
#include <utility>

namespace opcert {
namespace {

Inference channel_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  if (input.layout.rank() < 2) return Inference::invalid("the input has no dim of channels");
  require_floating(test);
  const bool empty = input.layout.numel() == 0;
  std::set<DType> dtypes;
  for (const InputSpec& parameter : std::span(test.inputs).subspan(1)) {
    if (!parameter.is_tensor()) continue;
    if (parameter.layout.numel() != input.shape()[1] && !empty) {
      return Inference::invalid("a parameter has not one value for each channel");
    }
    if (parameter.shape() != Dims{input.shape()[1]}) {
      return {Validity::unspecified, {{input.dtype, input.shape()}}, "a parameter is no vector"};
    }
    dtypes.insert(parameter.dtype);
  }
  const bool same = dtypes.empty() || dtypes == std::set{input.dtype};
  const bool wide = dtypes == std::set{f32} && size_of(input.dtype) == 2;
  Inference inference = Inference::of(input.dtype, input.shape());
  inference = optional_if(!same || attrs.number("eps") <= 0, std::move(inference),
                          "PyTorch takes such parameters only on some devices or in some versions");
  return unspecified_if(!same && !wide, std::move(inference), "the dtypes differ");
}

Inference group_norm_rule(const Case& test, const Attrs& attrs) {
  Inference inference = channel_rule(test, attrs);
  if (inference.validity == Validity::invalid) return inference;
  const Dims& shape = test.inputs[0].shape();
  const std::int64_t groups = attrs.integer("num_groups");
  if (groups <= 0 || shape[1] % groups != 0) {
    return Inference::invalid("num_groups does not divide the channels");
  }
  return optional_if(shape.product(1, shape.size()) == 0 || shape.product() == groups, inference,
                     "some versions of PyTorch refuse so few values");
}

// `own` says that the statistics are the input's, from rows of this length.
Inference with_running_rule(const Case& test, const Attrs& attrs, bool own, std::int64_t length) {
  Inference inference = channel_rule(test, attrs);
  if (inference.validity == Validity::invalid) return inference;
  const bool has_mean = test.inputs[1].is_tensor();
  const bool has_variance = test.inputs[2].is_tensor();
  const bool empty = test.inputs[0].layout.numel() == 0;
  if (own && length == 1) return Inference::invalid("a variance needs more than one value");
  if (!own && !(has_mean && has_variance)) {
    if (empty) return unspecified_if(true, inference, "PyTorch does not check an empty tensor");
    return Inference::invalid("running_mean and running_var are needed");
  }
  for (const int running : {1, 2}) {
    const InputSpec& updated = test.inputs[running];
    if (own && updated.is_tensor()) {
      inference.results.push_back({updated.dtype, updated.shape(), running});
    }
  }
  inference = optional_if(empty && (test.inputs[3].is_tensor() || test.inputs[4].is_tensor()),
                          std::move(inference), "PyTorch may index an empty tensor, and fail");
  return unspecified_if(has_mean != has_variance || (own && has_mean && empty), inference,
                        "PyTorch's versions differ on such running statistics");
}

std::int64_t plane_size(const Case& test) {
  const Dims& shape = test.inputs[0].shape();
  return shape.product(2, shape.size());
}

Inference batch_norm_rule(const Case& test, const Attrs& attrs) {
  const std::int64_t batch = test.inputs[0].shape().empty() ? 0 : test.inputs[0].shape()[0];
  return with_running_rule(test, attrs, attrs.flag("training"), batch * plane_size(test));
}

Inference instance_norm_rule(const Case& test, const Attrs& attrs) {
  return with_running_rule(test, attrs, attrs.flag("use_input_stats"), plane_size(test));
}

enum class Grouping : std::uint8_t { some, one, each_channel, uneven };

// What a variant gives, and what it gets wrong.
struct ChannelNorm {
  bool own = true;  // the statistics are the input's
  bool running = false;
  bool weight = true;
  bool bias = true;
  bool numbers = false;  // eps and momentum
  bool wide_parameters = false;
  bool one_sample = false;  // a drawn matrix is its channels, so that long rows stay long
  Grouping grouping = Grouping::some;
  int longer_parameters = 0;
  bool single_value = false;
};

std::int64_t draw_groups(Draw& draw, std::int64_t channels, Grouping grouping) {
  if (grouping == Grouping::uneven) return channels + 1;
  if (grouping == Grouping::one || channels == 0) return 1;
  if (grouping == Grouping::each_channel) return channels;
  Integers divisors;
  for (std::int64_t groups = 2; groups < channels && groups <= 64; ++groups) {
    if (channels % groups == 0) divisors.push_back(groups);
  }
  return divisors.empty() ? channels : draw.random().pick(divisors);
}

// `flag` names the attribute that chooses the statistics; null for group_norm, which has none.
void draw_channel_norm(Draw& draw, const ChannelNorm& norm, const char* flag, bool own_by_default) {
  Random& random = draw.random();
  Dims shape = draw.shape();
  if (norm.one_sample && shape.size() == 2) shape.insert(0, 1);
  if (norm.single_value) shape = {1, shape[1], 1};
  // Small extents are mostly primes, which no groups divide.
  if (flag == nullptr && norm.grouping == Grouping::some && shape[1] < 8 &&
      shape.product() < 4096) {
    shape[1] *= random.between(2, 3);
  }
  if (norm.own) limit_rows(draw, 0);
  if (norm.wide_parameters && size_of(draw.dtype()) > 2) draw.reject();
  draw.tensor(shape);
  const auto parameter = [&](bool given) {
    const Dims channels{shape[1] + norm.longer_parameters};
    given ? draw.tensor(channels, norm.wide_parameters ? f32 : draw.dtype()) : draw.absent();
  };
  if (flag == nullptr) {
    draw.attr("num_groups", draw_groups(draw, shape[1], norm.grouping));
  } else {
    parameter(norm.running);
    parameter(norm.running);
    if (norm.own != own_by_default) draw.attr(flag, norm.own);
  }
  parameter(norm.weight);
  parameter(norm.bias);
  if (!norm.numbers) return;
  draw.attr("eps", random.pick({1e-6, 1e-12, 1e-3, 0.1, 0.5, 2.0}));
  if (flag != nullptr) draw.attr("momentum", random.pick({0.01, 0.3, 0.9, 1.0, 0.0}));
}

using ChannelNorms = std::initializer_list<std::pair<const char*, ChannelNorm>>;

OpSpec channel_norm_spec(const std::string& name, const char* flag, bool own_by_default,
                         ChannelNorms valid, ChannelNorms invalid) {
  const auto vector = [](std::string title, double low, double high) -> Param {
    return {.name = std::move(title), .optional = true, .low = low, .high = high, .row_axis = -1};
  };
  OpSpec op = layer_spec(name, "normalisation");
  op.params = {{.name = "input", .revealing = RevealingData::peaks, .row_axis = -1}};
  if (flag == nullptr) {
    op.params.push_back(attr_param("num_groups", ParamType::integer));
  } else {
    op.params.push_back(vector("running_mean", -2, 2));
    op.params.push_back(vector("running_var", 0.25, 4));
    op.params.back().revealing = RevealingData::cofactor;
  }
  op.params.push_back(vector("weight", -2, 2));
  op.params.push_back(vector("bias", -2, 2));
  if (flag != nullptr) {
    op.params.push_back(attr_param(flag, ParamType::flag, own_by_default));
    op.params.push_back(attr_param("momentum", ParamType::number, 0.1));
  }
  op.params.push_back(attr_param("eps", ParamType::number, 1e-5));
  op.refused_dtypes = DTypeSet{boolean} | integer_dtypes;
  op.least_rank = 2;
  op.most_rank = 5;
  op.accumulates = true;

  const auto add = [&](std::vector<Variant>& variants, ChannelNorms norms) {
    for (const auto& named : norms) {
      variants.push_back({named.first, [=, norm = named.second](Draw& draw) {
                            draw_channel_norm(draw, norm, flag, own_by_default);
                          }});
    }
  };
  add(op.variants, valid);
  add(op.variants, {{"without parameters", {.weight = false, .bias = false}},
                    {"weight alone", {.bias = false}},
                    {"bias alone", {.weight = false}},
                    {"other numbers", {.running = true, .numbers = true}},
                    {"f32 parameters", {.running = true, .wide_parameters = true}}});
  add(op.invalid_variants,
      {{"a weight of another length", {.bias = false, .longer_parameters = 1}},
       {"a bias of another length", {.weight = false, .longer_parameters = 1}}});
  add(op.invalid_variants, invalid);
  return op;
}

OpSpec running_norm_spec(const std::string& name, const char* flag, bool own_by_default) {
  return channel_norm_spec(
      name, flag, own_by_default,
      {{"the input's statistics", {.one_sample = true}},
       {"updates running statistics", {.running = true}},
       {"running statistics", {.own = false, .running = true}},
       {"running statistics alone",
        {.own = false, .running = true, .weight = false, .bias = false, .numbers = true}}},
      {{"no statistics", {.own = false}}, {"a single value", {.single_value = true}}});
}

}  // namespace

std::vector<OpSpec> normalisation_specs() {
  OpSpec batch = running_norm_spec("batch_norm", "training", false);
  batch.rule = batch_norm_rule;
  OpSpec instance = running_norm_spec("instance_norm", "use_input_stats", true);
  instance.rule = instance_norm_rule;
  instance.least_rank = 3;
  OpSpec group = channel_norm_spec("group_norm", nullptr, true,
                                   {{"several groups", {.one_sample = true}},
                                    {"one group", {.grouping = Grouping::one}},
                                    {"a group per channel", {.grouping = Grouping::each_channel}}},
                                   {{"uneven groups", {.grouping = Grouping::uneven}}});
  group.rule = group_norm_rule;
  return {batch, group, instance};
}

}  // namespace opcert
