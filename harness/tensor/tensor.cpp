// Reading and checking one tensor.
#include <opcert/harness/device/machine.h>
#include <opcert/harness/tensor/state.h>
#include <opcert/specs/strfmt.h>

#include <cstring>

namespace opcert {

const detail::Block& Tensor::State::current() {
  device.synchronize();
  try {
    workspace.read_back(detail::Stream::plain);
  } catch (const detail::DeviceFault& fault) {
    throw Error(fault.what());
  }
  return workspace[0];
}

Outcome Tensor::Form::check_parts(Outcome (Tensor::*check)(std::string_view) const,
                                  std::string_view name) const {
  if (!scales) return {};
  Outcome outcome = (*scales.*check)(strfmt("the scales of {}", name));
  if (outcome.failed() || !zero_points) return outcome;
  return (*zero_points.*check)(strfmt("the zero points of {}", name));
}

Outcome Tensor::Form::check_padding(const Array& stored, std::string_view name) const {
  const Array filler = Array::of(stored.dtype(), std::span(&*padding, 1));
  const Array wanted = packing.pack(packing.unpack(stored), filler);
  for (std::int64_t i = 0; i < stored.size(); ++i) {
    // Either zero will do.
    if (stored.slice(i, 1) == wanted.slice(i, 1) || stored.get(i) == wanted.get(i)) continue;
    return Outcome::failure(
        Kind::wrong_value,
        strfmt("the padding of {} must be {}, and stored element [{}] is {}", name,
               to_string(*padding), to_string(unravel(i, packing.stored_shape())),
               to_string(stored.get(i), stored.dtype())));
  }
  return {};
}

const Device& Tensor::device() const { return state_->device; }
const InputSpec& Tensor::spec() const { return form_ ? form_->logical : state_->spec; }
const Layout& Tensor::layout() const { return state_->spec.layout; }
const opcert_tensor& Tensor::view() const { return state_->view; }

const Tensor& Tensor::scales() const {
  if (!form_ || !form_->scales) throw Error("the tensor is not quantised");
  return *form_->scales;
}

const Tensor& Tensor::zero_points() const {
  if (!form_ || !form_->zero_points) throw Error("the tensor has no zero points");
  return *form_->zero_points;
}

Array Tensor::poison() const {
  if (state_->values || (form_ && form_->quantiser)) return {};
  return state_->plan.poison.element(dtype());
}

Array Tensor::read() const {
  if (!form_) return state_->current().gather(layout(), 0, numel());
  return form_->quantiser ? numbers().converted(dtype()) : form_->packing.unpack(stored().read());
}

Array Tensor::numbers() const {
  if (!form_ || !form_->quantiser) return is_packed(dtype()) ? read().unpacked() : read();
  return form_->quantiser->decode({form_->packing.unpack(stored().read()), scales().read(),
                                   form_->zero_points ? zero_points().read() : Array()});
}

std::vector<double> Tensor::to_doubles() const {
  const Array values = numbers();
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
  if (stray) return Outcome::failure(Kind::stray_write, describe(*stray, "wrote", name));
  if (!form_) return {};
  const Outcome parts = form_->check_parts(&Tensor::check_guards, name);
  return parts.failed() || !form_->padding ? parts : form_->check_padding(stored().read(), name);
}

Outcome Tensor::check_unchanged(std::string_view name) const {
  if (!state_->values) throw Error(strfmt("{} was built without data", name));
  const auto change = first_difference(state_->current(), layout(), *state_->values, false);
  if (!change) return form_ ? form_->check_parts(&Tensor::check_unchanged, name) : Outcome();
  return Outcome::failure(Kind::input_modified, describe(*change, name, *state_->values));
}

}  // namespace opcert
