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

}  // namespace

TensorBuilder input(const Dims& shape) { return {shape, true}; }
TensorBuilder output(const Dims& shape) { return {shape, false}; }

TensorBuilder::TensorBuilder(const Dims& shape, bool has_data) : has_data_(has_data) {
  validate(Layout{shape, Dims::filled(shape.size(), 0)});
  spec_.layout = Layout::row_major(shape);
}

int TensorBuilder::axis(int dim) const {
  const int rank = spec_.layout.rank();
  if (dim < -rank || dim >= rank) {
    throw Error(strfmt("dim {} is out of range for shape [{}]", dim, to_string(spec_.shape())));
  }
  return dim < 0 ? dim + rank : dim;
}

TensorBuilder& TensorBuilder::lay_out(const Layout& layout) {
  validate(layout);
  spec_.layout = layout;
  return *this;
}

TensorBuilder& TensorBuilder::dtype(DType type) {
  spec_.dtype = type;
  return *this;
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
  InputSpec spec = spec_;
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

Tensor TensorBuilder::build(const Device& device) const try {
  const detail::OwnFloatMode mode;
  detail::DeviceState& on = *device.state_;
  detail::Runtime& runtime = *on.runtime;
  const InputSpec described = spec();
  const Layout& layout = described.layout;
  // Inputs and outputs differ in poison even where each has a Device of its own.
  const int number = 2 * on.tensors_built++ + (has_data_ ? 0 : 1);
  detail::BlockPlan plan({described.dtype, layout.span_end(), described.placement},
                         detail::Poison(described.dtype, 0, number));
  plan.add_view(layout);
  const Layout* const view = &layout;
  if (runtime.has_zones()) plan.thin_out({&view, 1}, runtime.granule());
  const auto bytes = static_cast<double>(plan.footprint(runtime.granule()));
  detail::Target{runtime, true, 0}.require(bytes, bytes);

  auto state = std::make_shared<Tensor::State>(device, runtime, described, std::move(plan));
  if (has_data_) state->values.emplace(described);
  detail::Workspace& workspace = state->workspace;
  workspace.open_arena(detail::Workspace::arena_bytes(state->plan));
  workspace.add(state->plan);
  workspace.close_arena(true);
  on.loader.begin(detail::Stream::plain);
  on.loader.poison(workspace[0]);
  if (has_data_) on.loader.write(workspace[0], layout, *state->values);
  on.loader.flush();
  runtime.wait(detail::Stream::plain);
  state->view = workspace[0].view(state->view_layout, runtime.device());
  return Tensor(std::move(state));
} catch (const std::runtime_error& error) {
  throw Error(strfmt("a {}[{}] tensor cannot be built: {}", name(spec_.dtype),
                     to_string(spec_.shape()), error.what()));
}

}  // namespace opcert
