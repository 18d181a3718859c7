// The input builder.
#include <opcert/harness/execution/prepared_case.h>
#include <opcert/harness/support/float_mode.h>
#include <opcert/harness/tensor/state.h>
#include <opcert/specs/strfmt.h>

namespace opcert {
namespace {

std::vector<Scalar> paired(const std::vector<Scalar>& lanes, const InputSpec& spec) {
  if (std::ssize(lanes) != 2 * spec.layout.numel()) {
    throw Error(strfmt("data has {} values, but shape [{}] has {} lanes of {}", lanes.size(),
                       to_string(spec.shape()), 2 * spec.layout.numel(), name(spec.dtype)));
  }
  std::vector<Scalar> pairs;
  for (std::size_t i = 0; i < lanes.size(); i += 2) {
    pairs.emplace_back(std::complex(to_double(lanes[i]), to_double(lanes[i + 1])));
  }
  return pairs;
}

int axis_of(const Dims& shape, int dim) {
  if (dim < -shape.size() || dim >= shape.size()) {
    throw Error(strfmt("dim {} is out of range for shape [{}]", dim, to_string(shape)));
  }
  return dim < 0 ? dim + shape.size() : dim;
}

}  // namespace

TensorBuilder input(const Dims& shape) { return {shape, true}; }
TensorBuilder output(const Dims& shape) { return {shape, false}; }

TensorBuilder::TensorBuilder(const Dims& shape, bool has_data) : has_data_(has_data) {
  validate(Layout{shape, Dims::filled(shape.size(), 0)});
  spec_.layout = Layout::row_major(shape);
}

int TensorBuilder::axis(int dim) const { return axis_of(spec_.shape(), dim); }

TensorBuilder& TensorBuilder::lay_out(const Layout& layout) {
  validate(layout);
  spec_.layout = layout;
  return *this;
}

TensorBuilder& TensorBuilder::dtype(DType type) {
  spec_.dtype = type;
  return *this;
}

TensorBuilder& TensorBuilder::repack(const std::function<void(detail::Packing&)>& change) {
  if (spec_.layout != Layout::row_major(spec_.shape())) {
    throw Error("tiled, blocked and quantised must come before the other layout recipes");
  }
  detail::Packing packing = packing_.value_or(detail::Packing(spec_.shape()));
  change(packing);
  lay_out(Layout::row_major(packing.stored_shape()));
  packing_ = std::move(packing);
  return *this;
}

TensorBuilder& TensorBuilder::tiled(const Dims& tile) {
  return repack([&](detail::Packing& packing) {
    const int leading = packing.shape().size() - tile.size();
    if (leading < 0) {
      throw Error(strfmt("tiles of [{}] do not suit shape [{}]", to_string(tile),
                         to_string(packing.shape())));
    }
    for (int i = 0; i < tile.size(); ++i) packing.add_tile(leading + i, tile[i]);
  });
}

TensorBuilder& TensorBuilder::blocked(int dim, std::int64_t size) {
  return repack(
      [&](detail::Packing& packing) { packing.add_block(axis_of(packing.shape(), dim), size); });
}

TensorBuilder& TensorBuilder::padding(const Scalar& value) {
  padding_ = value;
  return *this;
}

TensorBuilder& TensorBuilder::quantised(const Quantisation& scheme) {
  return repack([&](detail::Packing& packing) {
    quantiser_ = detail::Quantiser(scheme, packing.shape());
    packing.pair_lanes(is_packed(scheme.codes));
  });
}

TensorBuilder& TensorBuilder::column_major() {
  return lay_out(Layout::column_major(spec_.shape()).shifted(spec_.layout.span_begin()));
}

TensorBuilder& TensorBuilder::channels_last() {
  axis(1);
  return lay_out(Layout::channels_last(spec_.shape()).shifted(spec_.layout.span_begin()));
}

TensorBuilder& TensorBuilder::permuted(const Dims& order) {
  const int rank = spec_.layout.rank();
  Dims axes;
  for (const std::int64_t dim : order) {
    const std::int64_t wrapped = dim < 0 ? dim + rank : dim;
    if (wrapped >= 0 && wrapped < rank && std::ranges::count(axes, wrapped) == 0) {
      axes.push_back(wrapped);
    }
  }
  if (order.size() != rank || axes.size() != rank) {
    throw Error(strfmt("({}) is no order of {} dims", to_string(order), rank));
  }
  return lay_out(spec_.layout.permuted(axes));
}

TensorBuilder& TensorBuilder::strides(const Dims& steps) {
  if (steps.size() != spec_.layout.rank()) {
    throw Error(
        strfmt("strides ({}) do not suit shape [{}]", to_string(steps), to_string(spec_.shape())));
  }
  return lay_out(Layout::strided(spec_.shape(), steps).shifted(spec_.layout.span_begin()));
}

TensorBuilder& TensorBuilder::stepped(int dim, std::int64_t step) {
  if (step < 1) throw Error(strfmt("a step must be positive, not {}", step));
  return lay_out(spec_.layout.stepped(axis(dim), step));
}

TensorBuilder& TensorBuilder::padded(int dim, std::int64_t extra) {
  if (extra < 0) throw Error(strfmt("padding cannot be negative: {}", extra));
  return lay_out(spec_.layout.padded(axis(dim), extra));
}

TensorBuilder& TensorBuilder::offset(std::int64_t elements) {
  return lay_out(spec_.layout.shifted(elements));
}
TensorBuilder& TensorBuilder::broadcast(int dim) {
  return lay_out(spec_.layout.broadcast(axis(dim)));
}
TensorBuilder& TensorBuilder::flipped(int dim) { return lay_out(spec_.layout.flipped(axis(dim))); }
TensorBuilder& TensorBuilder::windowed(int dim, int along) {
  return lay_out(spec_.layout.windowed(axis(dim), axis(along)));
}
TensorBuilder& TensorBuilder::unit_dim_strides(std::int64_t stride) {
  return lay_out(spec_.layout.with_unit_dim_strides(stride));
}

TensorBuilder& TensorBuilder::placed(Placement::Edge edge, std::int64_t slack) {
  if (slack < 0) throw Error(strfmt("slack cannot be negative: {}", slack));
  spec_.placement = {edge, slack};
  return *this;
}

TensorBuilder& TensorBuilder::data(DataSpec recipe) {
  spec_.data = std::move(recipe);
  values_.reset();
  has_data_ = true;
  return *this;
}

TensorBuilder& TensorBuilder::data(std::vector<Scalar> values) {
  values_ = std::move(values);
  has_data_ = true;
  return *this;
}

TensorBuilder& TensorBuilder::data(std::initializer_list<double> values) {
  return data(std::vector<Scalar>(values.begin(), values.end()));
}

TensorBuilder& TensorBuilder::data(const Array& values) {
  return dtype(values.dtype()).data(DataSpec::custom(values));
}

TensorBuilder& TensorBuilder::seed(std::uint64_t value) {
  seed_ = value;
  return *this;
}

InputSpec TensorBuilder::spec() const {
  if (packing_) throw Error("an operand of a case cannot be tiled or quantised");
  return logical_spec();
}

InputSpec TensorBuilder::logical_spec() const {
  InputSpec spec = spec_;
  if (packing_) spec.layout = Layout::row_major(packing_->shape());
  if (values_) {
    for (const Scalar& value : *values_) {
      if (holds(spec.dtype, value)) continue;
      throw Error(strfmt("{} cannot hold {}", name(spec.dtype), to_string(value)));
    }
    spec.data = DataSpec::custom(
        Array::of(spec.dtype, is_packed(spec.dtype) ? paired(*values_, spec) : *values_));
  }
  if (seed_) spec.data.seed = *seed_;
  validate(spec.data, spec.dtype, spec.shape());
  return spec;
}

Tensor TensorBuilder::place(const Device& device, const InputSpec& spec,
                            const Completion& complete) const {
  detail::DeviceState& on = *device.state_;
  detail::Runtime& runtime = *on.runtime;
  const Layout& layout = spec.layout;
  // Inputs and outputs differ in poison even where each has a Device of its own.
  const int number = 2 * on.tensors_built++ + (has_data_ ? 0 : 1);
  detail::BlockPlan plan({spec.dtype, layout.span_end(), spec.placement},
                         detail::Poison(spec.dtype, 0, number));
  plan.add_view(layout);
  const Layout* const view = &layout;
  if (runtime.has_zones() && !on.own) plan.thin_out({&view, 1}, runtime.granule());
  const auto bytes = static_cast<double>(plan.footprint(runtime.granule()));
  detail::Target{runtime, true, 0}.require(bytes, bytes);

  auto state = std::make_shared<Tensor::State>(device, on, spec, std::move(plan));
  state->values = complete(state->plan.poison.element(spec.dtype));
  if (packing_ && has_data_) state->spec.data = DataSpec::custom(state->values->all());
  detail::Workspace& workspace = state->workspace;
  workspace.open_arena(detail::Workspace::arena_bytes(state->plan));
  workspace.add(state->plan);
  workspace.close_arena(!on.own);
  on.loader.begin(detail::Stream::plain);
  on.loader.poison(workspace[0]);
  if (state->values) on.loader.write(workspace[0], layout, *state->values);
  on.loader.flush();
  runtime.wait(detail::Stream::plain);
  workspace.publish();
  state->view = workspace[0].view(state->view_layout, runtime.device());
  return Tensor(std::move(state));
}

Tensor TensorBuilder::build_packed(const Device& device) const {
  Tensor::Form form{logical_spec(), *packing_, padding_, quantiser_};
  const DType logical = form.logical.dtype;
  if (quantiser_ && (!is_floating(logical) || is_packed(logical))) {
    throw Error("the values to quantise must be of a floating dtype");
  }
  InputSpec stored =
      InputSpec::tensor(quantiser_ ? quantiser_->scheme().codes : logical, spec_.layout);
  stored.placement = spec_.placement;
  if (stored.layout.overlaps_itself()) throw Error("its tiles or codes would overlap");
  if (padding_ && !holds(stored.dtype, *padding_)) {
    throw Error(strfmt("{} cannot hold the padding {}", name(stored.dtype), to_string(*padding_)));
  }

  detail::Quantised parts;
  Tensor tensor = place(device, stored, [&](const Array& poison) -> std::optional<Values> {
    if (!has_data_) return std::nullopt;
    const Array values = Values(form.logical).all();
    parts = quantiser_ ? quantiser_->encode(values) : detail::Quantised{values};
    if (quantiser_)
      form.logical.data = DataSpec::custom(quantiser_->decode(parts).converted(logical));
    const Array filler = padding_ ? Array::of(stored.dtype, std::span(&*padding_, 1)) : poison;
    return Values(stored.shape(), packing_->pack(parts.codes, filler));
  });
  const auto by_block = [&](DType type, const Array& values) {
    TensorBuilder builder = output(quantiser_->scale_shape()).dtype(type);
    return (has_data_ ? builder.data(values) : builder).build(device);
  };
  if (quantiser_) {
    const Quantisation& scheme = quantiser_->scheme();
    form.scales = by_block(scheme.scales, parts.scales);
    if (scheme.zero_points) form.zero_points = by_block(*scheme.zero_points, parts.zero_points);
  }
  tensor.form_ = std::make_shared<const Tensor::Form>(std::move(form));
  return tensor;
}

Tensor TensorBuilder::build(const Device& device) const try {
  const detail::OwnFloatMode mode;
  if (packing_) return build_packed(device);
  if (padding_) throw Error("only tiles have padding");
  const InputSpec described = spec();
  return place(device, described, [&](const Array& /*poison*/) {
    return has_data_ ? std::optional(Values(described)) : std::nullopt;
  });
} catch (const std::runtime_error& error) {
  throw Error(strfmt("a {}[{}] tensor cannot be built: {}", name(spec_.dtype),
                     to_string(packing_ ? packing_->shape() : spec_.shape()), error.what()));
}

}  // namespace opcert
