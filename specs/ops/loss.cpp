// cross_entropy and nll_loss, whose input is [batch, class, ...] or [class]; and mse_loss.
#include <opcert/specs/ops/along.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>
#include <opcert/specs/values.h>

#include <utility>

namespace opcert {
namespace {

constexpr std::int64_t usually_ignored = -100;

int class_axis(const Dims& shape) { return shape.size() > 1 ? 1 : 0; }

Inference reduced_losses(const Attrs& attrs, DType dtype, const Dims& items) {
  return Inference::of(dtype, attrs.text("reduction") == "none" ? items : Dims{});
}

Inference mse_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& target = test.inputs[1];
  const std::optional<Dims> shape = broadcast_shapes(input.shape(), target.shape());
  if (!shape) return Inference::invalid("the shapes do not broadcast");
  require_floating(test);
  return unspecified_if(input.dtype != target.dtype,
                        reduced_losses(attrs, promote(input.dtype, target.dtype), *shape),
                        "the dtypes differ");
}

// Whether each target is a class, or the one to ignore.
bool has_valid_targets(const InputSpec& target, std::int64_t classes, std::int64_t ignored) {
  const auto is_valid = [&](double index) {
    return index == static_cast<double>(ignored) || (index >= 0 && index < classes);
  };
  const DataSpec& data = target.data;
  if (data.kind == DataKind::integers && data.a >= 0 && data.b < classes) {
    return std::ranges::all_of(data.patches,
                               [&](const Patch& one) { return is_valid(to_double(one.value)); });
  }
  const Array indices = Values(target).all().converted(f64);
  return std::ranges::all_of(indices.as<double>(), is_valid);
}

Inference class_loss_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const InputSpec& target = test.inputs[1];
  const InputSpec& weight = test.inputs[2];
  if (input.shape().empty()) return Inference::invalid("the input has no dim of classes");
  require_floating(test);
  Dims items = input.shape();
  const std::int64_t classes = items[class_axis(items)];
  items.erase(class_axis(items));
  const bool softmax = attrs.has("label_smoothing");
  const double smoothing = softmax ? attrs.number("label_smoothing") : 0;
  const bool probabilities = softmax && target.shape() == input.shape();
  if (smoothing > 1) return Inference::invalid("label_smoothing is above 1");
  if (weight.is_tensor() && weight.shape() != Dims{classes}) {
    return Inference::invalid("weight has not one value for each class");
  }
  bool doubtful = !(smoothing >= 0) || (weight.is_tensor() && weight.dtype != input.dtype);
  if (probabilities) {
    if (!is_floating(target.dtype)) return Inference::invalid("probabilities are not floating");
    if (attrs.integer("ignore_index") >= 0) {
      return Inference::invalid("probabilities have no index to ignore");
    }
    doubtful = doubtful || target.dtype != input.dtype;
  } else {
    const bool single = items.empty() && target.shape() == Dims{1};
    if (target.shape() != items && !single) {
      return Inference::invalid("the target's shape is not the input's without the classes");
    }
    if (target.dtype != i64 && target.dtype != u8)
      return Inference::invalid("the target is no i64");
    doubtful = doubtful || single || target.dtype == u8 ||
               !has_valid_targets(target, classes, attrs.integer("ignore_index"));
  }
  return unspecified_if(doubtful || classes == 0, reduced_losses(attrs, input.dtype, items),
                        "a target is no class, or PyTorch's devices differ on these arguments");
}

enum class Ignored : std::uint8_t { none, some, a_class, all };

// What a variant gives, and what it gets wrong.
struct Loss {
  const char* reduction = nullptr;  // any
  bool weight = false;
  Ignored ignored = Ignored::none;
  bool smoothing = false;
  bool probabilities = false;
  bool broadcast = false;
  int longer_target = 0;
  int longer_weight = 0;
  bool narrow_target = false;
};

void draw_reduction(Draw& draw, const Loss& loss) {
  const std::string reduction =
      loss.reduction != nullptr ? loss.reduction : draw.random().pick({"mean", "sum", "none"});
  if (reduction != "mean" || draw.random().chance(0.3)) draw.attr("reduction", reduction);
  limit_rows(draw, 0);
}

void draw_mse(Draw& draw, const Loss& loss) {
  Dims target = loss.broadcast ? draw.broadcastable() : draw.shape();
  if (!target.empty()) target.back() += 2 * loss.longer_target;
  draw.tensor(draw.shape());
  draw.tensor(target);
  draw_reduction(draw, loss);
}

DataSpec draw_classes(Draw& draw, std::int64_t items, std::int64_t classes, Ignored ignored) {
  Random& random = draw.random();
  DataSpec data = DataSpec::of(DataKind::integers, 0, classes - 1.0, data_seed(draw));
  if (items > 16384) data.period = 5003;
  if (ignored == Ignored::a_class) draw.attr("ignore_index", random.between(0, classes - 1));
  if (items == 0) return data;
  // The last class is where a kernel's tail is.
  data.patches = {{random.between(0, items - 1), 1, 1, classes - 1}};
  if (ignored == Ignored::some || ignored == Ignored::all) {
    const std::int64_t index = random.pick<std::int64_t>({usually_ignored, -1, classes + 1});
    if (index != usually_ignored) draw.attr("ignore_index", index);
    const std::int64_t step = ignored == Ignored::all ? 1 : random.between(2, 4);
    const std::int64_t first = random.below(std::min(step, items));
    data.patches.push_back({first, (items - first + step - 1) / step, step, index});
  }
  return data;
}

void draw_class_loss(Draw& draw, const Loss& loss) {
  Dims target = draw.shape();
  const std::int64_t classes = target[class_axis(target)];
  if (classes == 0) return draw.reject();
  draw.tensor(draw.shape());
  if (loss.probabilities) {
    DataSpec data = DataSpec::of(DataKind::uniform, 0, 2.0 / classes, data_seed(draw));
    if (target.product() > 16384) data.period = 5003;
    draw.tensor(target, draw.dtype(), std::move(data));
  } else {
    target.erase(class_axis(target));
    if (!target.empty()) target[0] += loss.longer_target;
    draw.tensor(target, loss.narrow_target ? i32 : i64,
                draw_classes(draw, target.product(), classes, loss.ignored));
  }
  loss.weight ? draw.tensor({classes + loss.longer_weight}) : draw.absent();
  if (loss.smoothing) draw.attr("label_smoothing", draw.random().pick({0.1, 0.25, 0.9}));
  draw_reduction(draw, loss);
}

using Losses = std::initializer_list<std::pair<const char*, Loss>>;

void add_losses(std::vector<Variant>& variants, void (*draw_loss)(Draw&, const Loss&),
                Losses losses) {
  for (const auto& named : losses) {
    variants.push_back(
        {named.first, [=, loss = named.second](Draw& draw) { draw_loss(draw, loss); }});
  }
}

OpSpec loss_spec(const std::string& name, void (*draw_loss)(Draw&, const Loss&),
                 std::vector<Param> params) {
  OpSpec op = layer_spec(name, "loss");
  op.params = std::move(params);
  // By position, PyTorch has deprecated parameters before these.
  op.params.push_back(keyword_param("reduction", ParamType::text, std::string("mean")));
  op.params.back().choices = {"mean", "sum", "none"};
  op.accumulates = true;
  add_losses(op.variants, draw_loss, {{"mean", {"mean"}}, {"sum", {"sum"}}, {"none", {"none"}}});
  add_losses(op.invalid_variants, draw_loss,
             {{"another reduction", {"max"}}, {"a target of another shape", {.longer_target = 1}}});
  return op;
}

OpSpec class_loss_spec(const std::string& name, RevealingData revealing) {
  const Param target{.name = "target", .role = Role::index};
  const Param weight{.name = "weight",
                     .optional = true,
                     .low = 0.25,
                     .high = 2,
                     .revealing = RevealingData::cofactor,
                     .row_axis = -1};
  OpSpec op = loss_spec(name, draw_class_loss,
                        {{.name = "input", .revealing = revealing, .row_axis = -1},
                         target,
                         weight,
                         keyword_param("ignore_index", ParamType::integer, usually_ignored)});
  op.refused_dtypes = DTypeSet{boolean} | integer_dtypes;
  op.rule = class_loss_rule;
  op.least_rank = 1;
  op.most_rank = 5;
  add_losses(op.variants, draw_class_loss,
             {{"weights", {.weight = true}},
              {"ignored targets", {.ignored = Ignored::some}},
              {"weights and an ignored class", {.weight = true, .ignored = Ignored::a_class}},
              {"all ignored", {.ignored = Ignored::all}}});
  add_losses(op.invalid_variants, draw_class_loss,
             {{"a weight of another length", {.weight = true, .longer_weight = 1}},
              {"an i32 target", {.narrow_target = true}}});
  return op;
}

}  // namespace

std::vector<OpSpec> loss_specs() {
  OpSpec entropy = class_loss_spec("cross_entropy", RevealingData::peaks);
  // Where exp overflows and underflows.
  entropy.params[0].points = {12, 89, -104, 710};
  entropy.params.push_back(keyword_param("label_smoothing", ParamType::number, 0.0));
  add_losses(entropy.variants, draw_class_loss,
             {{"smoothing", {.smoothing = true}},
              {"smoothing of weighted and ignored targets",
               {.weight = true, .ignored = Ignored::some, .smoothing = true}},
              {"probabilities", {.probabilities = true}},
              {"weighted and smoothed probabilities",
               {.weight = true, .smoothing = true, .probabilities = true}}});

  OpSpec squared =
      loss_spec("mse_loss", draw_mse,
                {{.name = "input", .revealing = RevealingData::peaks, .row_axis = -1},
                 {.name = "target", .revealing = RevealingData::one_true, .row_axis = -1}});
  squared.rule = mse_rule;
  add_losses(squared.variants, draw_mse, {{"a broadcast target", {.broadcast = true}}});
  return {entropy, class_loss_spec("nll_loss", RevealingData::cofactor), squared};
}

}  // namespace opcert
