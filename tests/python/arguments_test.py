"""The other values that opcert.check gives an example's plain arguments."""

import functools
import math

import torch
import torch.nn.functional as F
from checking import Checking, randn, with_a_thin_plan


def windowed(x, window):
    """Each element's sum with those before it, as far as the window reaches."""
    back = torch.arange(x.shape[1]) - torch.arange(x.shape[1])[:, None]
    keep = back >= 0
    if window != -1:
        keep &= back <= window
    return x @ keep.to(x.dtype)


def labelled_logits():
    return [randn(6, 11), torch.tensor([3, -100, 0, 10, 7, 2])]


@with_a_thin_plan
class Arguments(Checking):
    def test_tries_zero_and_minus_one_where_the_reference_provides_for_them(self):
        inputs = [randn(3, 20), 5]
        self.passes(windowed, windowed, inputs)
        self.fails(lambda x, window: windowed(x, window or -1), windowed, inputs, "window=0")
        self.fails(lambda x, window: windowed(x, max(window, 0)), windowed, inputs, "window=-1")

    def test_leaves_out_a_value_that_only_a_slice_takes(self):
        def head_sum(x, count):
            return x[:, :count].sum(1)

        def by_mask(x, count):
            return x.masked_fill(torch.arange(x.shape[1]) >= count, 0).sum(1)

        self.passes(by_mask, head_sum, [randn(3, 20), 5])

    def test_tries_an_offset_past_the_whole_numbers_of_f16(self):
        def waves(x, offset, dtype=torch.float32):
            return x * (torch.arange(x.shape[1]) + offset).to(dtype).float().cos()

        wrong, inputs = functools.partial(waves, dtype=torch.half), [randn(3, 20), 5]
        self.passes(waves, waves, inputs)
        self.fails(wrong, waves, inputs)

    def test_tries_positions_far_past_the_example(self):
        def waves(x, positions, dtype=torch.float32):
            return x * positions.to(dtype).float().cos()[:, None]

        inputs = [randn(6, 20), torch.tensor([0, 1, 2, 9, 10, 11])]
        self.passes(waves, waves, inputs)
        self.fails(functools.partial(waves, dtype=torch.half), waves, inputs)

    def test_tries_an_integer_that_acts_on_the_gradient_alone(self):
        def embedded(table, ids, padding_idx):
            return F.embedding(ids, table, padding_idx)

        inputs = [randn(11, 8, grad=True), torch.tensor([3, 0, 1, 10, 2, 2, 0]), 0]
        self.passes(embedded, embedded, inputs)
        self.fails(lambda table, ids, _: embedded(table, ids, 0), embedded, inputs, "gradient")

    def test_tries_the_other_words_of_a_string(self):
        def loss(x, labels, reduction="mean"):
            return F.cross_entropy(x, labels, reduction=reduction)

        def always_mean(x, labels, reduction="mean"):
            return loss(x, labels, "mean" if reduction == "sum" else reduction)

        self.fails(always_mean, loss, labelled_logits(), "reduction=.?sum")

    def test_tries_no_word_that_only_falls_into_the_last_branch(self):
        def activated(x, kind):
            assert x.dim() > 0, "scalar"
            return x.relu() if kind == "relu" else x.tanh()

        def mirrored(x, kind):
            return x.tanh() if kind == "tanh" else x.relu()

        self.passes(mirrored, activated, [randn(3, 20), "tanh"])

    def test_tries_a_number_for_none(self):
        def capped(x, softcap=None):
            return x * 1 if softcap is None else (x / softcap).tanh() * softcap

        def unscaled(x, softcap=None):
            return x * 1 if softcap is None else (x / softcap).tanh()

        self.passes(capped, capped, [randn(3, 20)])
        self.fails(unscaled, capped, [randn(3, 20)], "softcap=")

    def test_tries_none_for_a_tensor(self):
        def biased(x, bias, missing=0.0):
            return x * 2 + (missing if bias is None else bias)

        def needs_it(x, bias):
            return x * 2 + bias

        inputs = [randn(3, 20), randn(20)]
        self.fails(
            functools.partial(biased, missing=math.pi), biased, inputs, "when.* bias is None(?! is)"
        )
        self.assertGreater(self.passes(needs_it, biased, inputs).unsupported, 0)

    def test_labels_follow_the_index_that_is_ignored(self):
        def loss(x, labels, ignore_index=-100):
            return F.cross_entropy(x, labels, ignore_index=ignore_index, reduction="none")

        def only_negative(x, labels, ignore_index=-100):
            return loss(x, labels.masked_fill(labels < 0, -100))

        self.passes(loss, loss, labelled_logits())
        self.fails(only_negative, loss, labelled_logits(), "ignore_index=0")

    def test_varies_the_heads_of_a_packed_row(self):
        def scaled(packed, weight, heads, kv_heads, together=1):
            rows = packed.unflatten(-1, (heads + 2 * kv_heads, len(weight)))
            count = math.ceil(heads / together) * together
            return torch.cat([rows[..., :count, :] * weight, rows[..., count:, :]], -2)

        inputs = [randn(5, 12 * 16), randn(16), 8, 2]
        self.assertEqual(self.passes(scaled, scaled, inputs).never_varied, ())
        self.fails(functools.partial(scaled, together=4), scaled, inputs, "heads")

    def test_a_block_size_does_not_follow_the_extent_that_it_equals(self):
        def sums(x, block_size, fill=0):
            padded = torch.nn.functional.pad(x, (0, -x.shape[-1] % block_size), value=fill)
            return padded.unflatten(-1, (-1, block_size)).sum(-1)

        self.fails(lambda x, block_size: sums(x, block_size, 1), sums, [randn(5, 64), 64])

    def test_labels_with_a_minus_one_are_no_lengths(self):
        def counts(scores, labels):
            hits = labels[:, None] == torch.arange(scores.shape[1])[:, None]
            return (scores * (labels >= 0)[:, None] * (1 + hits)).sum(-1)

        self.passes(counts, counts, [randn(2, 5, 40), torch.randint(-1, 5, (2, 40))])

    def test_keeps_the_indices_of_take_along_dim_in_range(self):
        def taken(x, at):
            return torch.take_along_dim(x, at, 1)

        inputs = [randn(6, 20), torch.randint(20, (6, 3))]
        self.passes(lambda x, at: taken(x, at.clamp(max=x.shape[1] - 1)), taken, inputs)

    def test_varies_a_grouped_convolutions_channels_apart(self):
        def convolved(x, weight, groups):
            return F.conv1d(x, weight, groups=groups)

        def wrong(x, weight, groups):
            return convolved(x, weight, groups) * (len(weight) >= x.shape[-2])

        inputs = [randn(2, 16, 20), randn(16, 4, 3), 4]
        self.assertNotIn("groups", self.passes(convolved, convolved, inputs).never_varied)
        self.fails(wrong, convolved, inputs)

    def test_varies_the_size_of_the_groups_that_scales_count(self):
        def scaled(x, scales, group_size):
            return x * scales[:, torch.arange(x.shape[1]) // group_size]

        def shifting(x, scales, group_size):
            return x * scales[:, torch.arange(x.shape[1]) >> (group_size - 1).bit_length()]

        inputs = [randn(5, 256), randn(5, 4), 64]
        self.assertNotIn("group_size", self.passes(scaled, scaled, inputs).never_varied)
        self.fails(shifting, scaled, inputs, "group_size")

    def test_keeps_a_state_one_shorter_than_its_filter(self):
        def reference(x, weight, state):
            whole, length = torch.cat([state, x], -1), x.shape[-1]
            return sum(
                whole[:, i : i + length] * weight[:, i, None] for i in range(weight.shape[1])
            )

        def kernel(x, weight, state):
            windows = torch.cat([state, x], -1).unfold(1, weight.shape[1], 1)
            return (windows * weight[:, None]).sum(-1)

        inputs = [randn(6, 40), randn(6, 4), randn(6, 3)]
        self.assertNotIn("weight.shape[1]", self.passes(kernel, reference, inputs).never_varied)

    def test_keeps_zero_points_in_the_examples_range(self):
        def shifted(x, zero_points):
            return x - zero_points

        self.passes(shifted, shifted, [randn(5, 8), torch.randint(100, 156, (8,))])

    def test_keeps_the_page_sizes_of_two_caches_equal(self):
        def reference(keys, values, pages):
            count = len(pages) * keys.shape[1]
            return keys[pages].flatten(0, 1).T @ values[pages].flatten(0, 1)[:count]

        def kernel(keys, values, pages):
            return reference(keys, values[:, : keys.shape[1]], pages)

        self.passes(
            kernel, reference, [randn(7, 16, 24), randn(7, 16, 10), torch.tensor([5, 0, 2])]
        )
