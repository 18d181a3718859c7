#include <opcert/specs/generate/sharing.h>

#include <opcert/specs/values.h>

#include <algorithm>
#include <span>

namespace opcert {
namespace {

using Group = std::vector<InputSpec*>;

// Columns of one matrix, as q, k and v are of a fused projection; else one after another.
void slice(const Group& group, Random& random) {
  const auto agree_before = [&](int dim) {
    return dim > 0 && std::ranges::all_of(group, [&](const InputSpec* input) {
             return input->layout.rank() > dim &&
                    std::equal(input->shape().begin(), input->shape().begin() + dim,
                               group[0]->shape().begin());
           });
  };
  int split = group[0]->layout.rank() - 1;
  if (!agree_before(split) || random.chance(0.5))
    split = agree_before(1) && random.chance(0.6) ? 1 : 0;

  const auto width = [&](const InputSpec* input) {
    return input->shape().product(split, input->layout.rank());
  };
  std::int64_t pitch = random.chance(0.5) ? 0 : width(group.back());  // a slice that is not passed
  for (const InputSpec* input : group) pitch += width(input);
  std::int64_t offset = 0;
  for (InputSpec* input : group) {
    input->storage = 0;
    input->layout = Layout::row_major(input->shape()).shifted(offset);
    std::int64_t stride = std::max<std::int64_t>(pitch, 1);
    for (int dim = split - 1; dim >= 0; --dim) {
      input->layout.strides[dim] = stride;
      stride *= std::max<std::int64_t>(input->shape()[dim], 1);
    }
    offset += width(input);
  }
}

bool alias_out(const std::vector<int>& inputs, Case& test, Random& random) {
  if (test.outs.empty()) return false;
  InputSpec& input = test.inputs[random.pick(inputs)];
  InputSpec& out = test.outs[0];
  if (input.dtype != out.dtype || input.shape() != out.shape() || input.layout.overlaps_itself()) {
    return false;
  }
  input.storage = out.storage = 0;
  out.layout = input.layout;
  return true;
}

// As when one part of a cache is written from another.
bool slice_out(const std::vector<int>& inputs, Case& test, Random& random) {
  if (test.outs.empty()) return false;
  Group group{&test.inputs[random.pick(inputs)], test.outs.data()};
  if (group[0]->dtype != group[1]->dtype) return false;
  random.shuffle(group);
  slice(group, random);
  return true;
}

}  // namespace

bool share_storage(Sharing sharing, const std::vector<int>& inputs, Case& test, Random& random) {
  if (sharing == Sharing::none || inputs.empty()) return false;
  if (sharing == Sharing::out_is_input) return alias_out(inputs, test, random);
  if (sharing == Sharing::out_beside_input) return slice_out(inputs, test, random);

  // Of three operands, the later two may be the pair, as in an optimiser's square of a gradient.
  const bool skips =
      sharing != Sharing::slices_of_one_buffer && inputs.size() > 2 && random.chance(0.4);
  const std::span<const int> candidates = std::span(inputs).subspan(skips ? 1 : 0);
  InputSpec& first = test.inputs[candidates[0]];
  Group group;
  for (const int index : candidates) {
    InputSpec& input = test.inputs[index];
    if (input.dtype != first.dtype) continue;
    if (sharing != Sharing::same_input_twice || input.shape() == first.shape())
      group.push_back(&input);
  }
  if (group.size() < 2) return false;
  if (sharing == Sharing::slices_of_one_buffer) {
    // A weight or a table among them would keep the others from being columns of one matrix.
    Group columns = group;
    std::erase_if(columns, [&](const InputSpec* input) {
      return input->layout.rank() < 2 || input->shape()[0] != first.shape()[0];
    });
    if (columns.size() >= 2 && columns != group && random.chance(0.75)) group = columns;
    slice(group, random);
    return true;
  }
  if (sharing == Sharing::same_input_twice && group.size() > 2 && random.chance(0.4)) {
    first.storage = 0;
    for (InputSpec* other : std::span(group).subspan(1)) *other = first;
    return true;
  }
  InputSpec& second = *group[1 + random.below(std::ssize(group) - 1)];
  if (sharing == Sharing::overlapping_inputs &&
      first.layout.numel() + second.layout.numel() > most_overlapping_elements) {
    return false;
  }
  first.storage = second.storage = 0;
  if (sharing == Sharing::same_input_twice) {
    second = first;
  } else if (second.layout == first.layout || random.chance(0.5)) {
    second.layout.offset += 1;
  }
  return true;
}

}  // namespace opcert
