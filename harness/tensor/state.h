// What stands behind a Tensor.
#pragma once

#include <opcert/harness/memory/device_state.h>
#include <opcert/harness/memory/workspace.h>
#include <opcert/harness/tensor.h>

namespace opcert {

struct Tensor::State {
  State(Device its_device, detail::DeviceState& on, InputSpec its_spec, detail::BlockPlan its_plan)
      : device(std::move(its_device)),
        spec(std::move(its_spec)),
        plan(std::move(its_plan)),
        workspace(*on.runtime, on.own ? &*on.own : nullptr),
        view_layout(spec.layout) {}

  // The block, once the device is idle and the image is up to date.
  const detail::Block& current();

  Device device;
  InputSpec spec;
  std::optional<Values> values;  // nothing if it was left as poison
  detail::BlockPlan plan;
  detail::Workspace workspace;
  Layout view_layout;
  opcert_tensor view{};
};

// Of a tiled or quantised tensor, whose State is that of the stored elements.
struct Tensor::Form {
  // Of the scales and zero points.
  Outcome check_parts(Outcome (Tensor::*check)(std::string_view) const,
                      std::string_view name) const;
  Outcome check_padding(const Array& stored, std::string_view name) const;

  InputSpec logical;  // row-major, with the values that it was built with, if any
  detail::Packing packing;
  std::optional<Scalar> padding;
  std::optional<detail::Quantiser> quantiser;
  std::optional<Tensor> scales;
  std::optional<Tensor> zero_points;
};

}  // namespace opcert
