// Reading and checking one tensor.
#include <opcert/harness/device/machine.h>
#include <opcert/harness/tensor/state.h>
#include <opcert/specs/strfmt.h>

#include <cstring>

namespace opcert {

const detail::Block& Tensor::State::current() {
  device.synchronize();
  workspace.read_back(detail::Stream::plain);
  return workspace[0];
}

const Device& Tensor::device() const { return state_->device; }
const InputSpec& Tensor::spec() const { return state_->spec; }
const opcert_tensor& Tensor::view() const { return state_->view; }

Array Tensor::read() const { return state_->current().gather(layout(), 0, numel()); }

std::vector<double> Tensor::to_doubles() const {
  const Array values = is_packed(dtype()) ? read().unpacked() : read();
  std::vector<double> doubles(values.size());
  for (std::int64_t i = 0; i < values.size(); ++i) doubles[i] = to_double(values.get(i));
  return doubles;
}

Outcome Tensor::check_guards(std::string_view name) const {
  detail::Block block = state_->current();
  // Erasing the view must not touch the tensor, which on the host is its own image.
  std::optional<detail::Pages> copy;
  if (!block.plan->solid) {
    const std::int64_t lowest = block.mapped().front().begin;
    std::byte* image = copy.emplace(block.mapped().back().end - lowest, true).data() - lowest;
    for (const detail::Extent& extent : block.mapped()) {
      std::memcpy(image + extent.begin, block.image + extent.begin, extent.size());
    }
    block.image = image;
    block.erase(layout());
  }
  const std::optional<detail::Stray> stray = block.damage();
  return stray ? Outcome::failure(Kind::stray_write, describe(*stray, "wrote", name)) : Outcome();
}

Outcome Tensor::check_unchanged(std::string_view name) const {
  if (!state_->values) throw Error(strfmt("{} was built without data", name));
  const auto change = first_difference(state_->current(), layout(), *state_->values, false);
  if (!change) return {};
  return Outcome::failure(Kind::input_modified, describe(*change, name, *state_->values));
}

}  // namespace opcert
