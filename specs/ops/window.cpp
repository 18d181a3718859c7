#include <opcert/specs/ops/window.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {

Dims per_dim(const Attrs& attrs, std::string_view name, int rank, std::int64_t least) {
  const Integers given = attrs.integers(name);
  if (given.size() != 1 && std::ssize(given) != rank) return {};
  if (std::ranges::min(given) < least || std::ranges::max(given) > INT32_MAX) return {};
  return given.size() == 1 ? Dims::filled(rank, given[0]) : Dims(given);
}

std::optional<std::vector<Slide>> slides_of(const Dims& input, const Dims& taps,
                                            const Attrs& attrs) {
  const int rank = taps.size();
  const auto* const word = std::get_if<std::string>(attrs.find("padding"));
  const bool strides = !attrs.integers("stride").empty() || attrs.find("kernel_size") == nullptr;
  const Dims stride = strides ? per_dim(attrs, "stride", rank, 1) : taps;
  const Dims padding = word != nullptr ? Dims::filled(rank, 0) : per_dim(attrs, "padding", rank, 0);
  const Dims dilation =
      attrs.has("dilation") ? per_dim(attrs, "dilation", rank, 1) : Dims::filled(rank, 1);
  if (taps.empty() || stride.empty() || padding.empty() || dilation.empty()) return std::nullopt;
  std::vector<Slide> slides;
  for (int dim = 0; dim < rank; ++dim) {
    Slide slide{input[input.size() - rank + dim], taps[dim], stride[dim], padding[dim],
                dilation[dim]};
    // An odd amount has its larger half at the end.
    if (word != nullptr && *word == "same") slide.padding = (slide.reach() - 1) / 2;
    slides.push_back(slide);
  }
  return slides;
}

std::vector<std::string> spatial_dims(int rank) {
  const std::vector<std::string> names{"depth", "height", "width"};
  return {names.end() - rank, names.end()};
}

std::vector<std::string> each_dim(int rank, std::string_view pattern) {
  std::vector<std::string> texts;
  for (const std::string& name : spatial_dims(rank)) {
    std::string& text = texts.emplace_back();
    for (const char c : pattern) {
      text += c == '@' ? name : std::string(1, c == '#' ? name[0] : c);
    }
  }
  return texts;
}

std::string all_dims(int rank, std::string_view pattern, std::string_view separator) {
  return join(each_dim(rank, pattern), separator);
}

void add_window_dims(Signature& signature, int rank, bool dilates) {
  const auto add = [&](std::string_view pattern, Dim dim) {
    for (const std::string& name : each_dim(rank, pattern)) {
      dim.name = name;
      signature.dims.push_back(dim);
    }
  };
  add("@", {.least = 1, .typical = {7, 14, 28, 56}});
  add("kernel_#", {.role = DimRole::small, .least = 1, .typical = {3, 1, 2, 5, 7}});
  add("stride_#", {.role = DimRole::small, .least = 1, .typical = {1, 2}});
  add("padding_#", {.role = DimRole::small, .typical = {0, 1}});
  signature.attrs.push_back({.name = "stride", .follows = all_dims(rank, "stride_#")});
  signature.attrs.push_back({.name = "padding", .follows = all_dims(rank, "padding_#")});
  if (!dilates) return;
  add("dilation_#", {.role = DimRole::small, .least = 1, .typical = {1, 1, 2}});
  signature.attrs.push_back({.name = "dilation", .follows = all_dims(rank, "dilation_#")});
}

void set_each(Binding& binding, int rank, std::string_view pattern, std::int64_t extent) {
  for (const std::string& name : each_dim(rank, pattern)) {
    const auto found = binding.extents.find(name);
    if (found != binding.extents.end()) found->second = extent;
  }
}

void refit_window(const Signature& signature, int rank, Binding& binding, Draw& draw) {
  for (const std::string& name : spatial_dims(rank)) {
    for (const Expression& constraint : signature.constraints) {
      if (!constraint.mentions(name) || constraint.value(binding.extents) != 0) continue;
      std::int64_t& extent = binding.extents[name];
      extent = constraint.solve(name, extent, 1, binding.extents).value_or(extent);
      extent += draw.random().below(3);
    }
  }
  const double budget = std::max(0x1p17, 4 * work_at(signature, binding_of(draw)));
  if (objection(signature, binding) || work_at(signature, binding) > budget) draw.reject();
}

void draw_images(Draw& draw, Dims shape) {
  if (!shape.empty() && shape[0] == 1 && draw.random().chance(0.3)) shape.erase(0);
  draw.tensor(shape);
}

void draw_window_attrs(const OpSpec& op, const Binding& binding, Draw& draw) {
  Attrs attrs;
  set_following(*op.signature, binding, attrs);
  for (const auto& [name, value] : attrs) {
    const Integers values = attrs.integers(name);
    const bool equal = std::ranges::count(values, values[0]) == std::ssize(values);
    const std::optional<Attr>& fallback = op.find_param(name)->fallback;
    const bool is_usual = fallback == none ? attrs.integers("kernel_size") == values
                                           : equal && fallback == Attr(values[0]);
    if (is_usual && draw.random().chance(0.7)) continue;
    const bool is_list =
        op.find_param(name)->type == ParamType::integers && !(equal && draw.random().chance(0.5));
    draw.attr(name, is_list ? Attr(values) : values[0]);
  }
}

}  // namespace opcert
