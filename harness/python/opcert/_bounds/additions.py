"""The rule for additions. A kernel may take the terms of a chain of them in any order.

Mostly each addition's own error covers that. It does not where whole terms cancel and leave no
error, nor where huge ones overflow in another order; so such a sum keeps the sizes of its terms.
"""

from typing import Any

import torch

from .model import Estimate, all_below
from .pointwise import add, multiply, negated, operands_of
from .step import Step, Terms, rule

# A term below this is lost beside the largest f32, and so overflows nothing.
_HUGE = 2.0**102
_LARGEST_EXACT = 2.0**24


def _by_storage(sizes: Any, tensor: Any) -> Any:
    strides = sizes.stride(0), *tensor.stride()
    return sizes.as_strided((2, *tensor.shape), strides, tensor.storage_offset())


def _sizes(step: Step, operand: Any, estimate: Estimate, known: Terms | None) -> Any:
    if known is None:
        value = estimate[0].nan_to_num(0, 0, 0)
        return torch.stack([value, -value]).clamp_(min=0)
    missing = step.result.dim() - operand.dim()
    return _by_storage(known.sizes, operand)[(slice(None), *[None] * missing)]


def _as_a_tree(step: Step, total: Estimate, given: list[Any], terms: list[Estimate]) -> Estimate:
    """The last term of a long chain meets one addition there, but log2(n) in a parallel scan."""
    chains = [step.facts.chain_of(one) for one in given]
    step.facts.chains[step.result.untyped_storage()] = length = max(chains) + 1
    further = length.bit_length() - 2
    if further <= 0 or len(total) == 1:
        return total
    error = terms[chains.index(min(chains))][:1].abs() * step.unit
    return step.model.widen(total, error * further, error[0] * further**0.5)


@rule("add", "sub", "rsub")
def _add(step: Step) -> Estimate:
    name, model, given = step.schema.name, step.model, list(step.args[:2])
    if name == "rsub":
        given.reverse()
    terms = operands_of(step, *given)
    if step.dtype == torch.bool:
        return torch.maximum(*terms)
    if step["alpha"] != 1:
        terms[1] = multiply(step, terms[1], operands_of(step, step["alpha"])[0], by_number=True)
        given[1] = None
    total = add(step, terms[0], terms[1] if name == "add" else negated(terms[1]))
    if step.dtype.is_floating_point:
        total = _as_a_tree(step, total, given, terms)
    earlier = [
        step.facts.sums.get(one.untyped_storage()) if isinstance(one, torch.Tensor) else None
        for one in given
    ]
    is_plain = len(total) > 1 and not any(earlier) and all(all_below(x[0], _HUGE) for x in terms)
    if is_plain or not step.dtype.is_floating_point:
        return total

    parts = [_sizes(step, *one) for one in zip(given, terms, earlier, strict=True)]
    sizes = parts[0] + (parts[1] if name == "add" else parts[1].flip(0))
    if len(total) > 1 or not all_below(sizes, _LARGEST_EXACT):
        for own, known in zip(parts, earlier, strict=True):
            if known is not None and known.is_exact:
                total = model.widen(total, own.sum(0, keepdim=True) * (2 * step.unit))
    if any(earlier):
        overflows = sizes.amax(0) > model.largest(step.dtype) + _HUGE
        total = model.void(total, overflows & ~total[0].isnan())
    if len(total) == 1 or not all_below(sizes, _HUGE):
        kept = Terms(sizes.new_empty(2, step.result.numel()), len(total) == 1)
        _by_storage(kept.sizes, step.result).copy_(sizes)
        step.facts.sums[step.result.untyped_storage()] = kept
    return total
