// What stands behind a Tensor.
#pragma once

#include <opcert/harness/memory/device_state.h>
#include <opcert/harness/memory/workspace.h>
#include <opcert/harness/tensor.h>

namespace opcert {

struct Tensor::State {
  State(Device its_device, detail::Runtime& runtime, InputSpec its_spec, detail::BlockPlan its_plan)
      : device(std::move(its_device)),
        spec(std::move(its_spec)),
        plan(std::move(its_plan)),
        workspace(runtime),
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

}  // namespace opcert
