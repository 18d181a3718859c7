"""What opcert.check works out from an example with round sizes, and the data that it then tries."""

import functools
import math

import opcert
import torch
import torch.nn.functional as F
from checking import Checking, randn, with_a_thin_plan


def paged_mean(cache, table, lengths):
    size, out = cache.shape[1], cache.new_zeros(len(table), cache.shape[2])
    for at, length in enumerate(lengths.tolist()):
        pages = table[at, : math.ceil(length / size)]
        out[at] = cache[pages].flatten(0, 1)[:length].sum(0) / max(length, 1)
    assert len(table) == len(lengths)
    return out


def gathered_mean(cache, table, lengths, by_zero=False):
    values = cache[table].flatten(1, 2)
    is_live = (torch.arange(values.shape[1]) < lengths[:, None])[..., None]
    kept = values * is_live if by_zero else values.masked_fill(~is_live, 0)
    return kept.sum(1) / lengths[:, None].clamp(min=1)


def in_tiles(scores, values, is_guarded=True):
    """A softmax of the scores times the values, 256 keys at a time."""
    top = scores.new_full((len(scores), 1), -math.inf)
    total, out = torch.zeros_like(top), scores.new_zeros(len(scores), values.shape[1])
    for first in range(0, len(values), 256):
        tile = scores[:, first : first + 256]
        higher = torch.maximum(top, tile.amax(1, keepdim=True))
        base = higher.masked_fill(higher == -math.inf, 0) if is_guarded else higher
        weights, kept = (tile - base).exp(), (top - base).exp()
        total = total * kept + weights.sum(1, keepdim=True)
        top, out = higher, out * kept + weights @ values[first : first + 256]
    return out / total


@with_a_thin_plan
class Examples(Checking):
    def test_varies_a_batch_of_one_but_not_a_mask_that_broadcasts(self):
        def scaled(x, scale, mask):
            return x * scale * mask

        def one_mask(x, scale, mask):
            return x * scale * mask[0, 0]

        def one_scale(x, scale, mask):
            return x * scale[:1] * mask

        inputs = [randn(1, 3, 5, 8), randn(1, 3, 5, 8), randn(1, 1, 5, 8)]
        self.passes(one_mask, scaled, inputs)
        self.fails(one_scale, scaled, inputs)

    def test_varies_keys_that_may_only_outnumber_the_queries(self):
        def causal(q, k, at_top_left=False):
            ahead = len(k) - len(q)
            assert ahead >= 0
            return (q @ k.T).tril(0 if at_top_left else ahead).sum(1)

        inputs = [randn(12, 8), randn(12, 8)]
        self.passes(causal, causal, inputs)
        self.fails(functools.partial(causal, at_top_left=True), causal, inputs, "differs|longer")

    def test_keeps_extents_together_if_the_reference_ignores_the_rest(self):
        def reference(x, scales):
            return torch.stack([x[row] * scales[row] for row in range(len(x))])

        def by_scales(x, scales):
            out = torch.zeros_like(x).contiguous()
            for row in range(min(len(x), len(scales))):
                out[row] = x[row] * scales[row] * (len(x) == len(scales))
            return out

        self.passes(by_scales, reference, [randn(6, 8), randn(6)], domain={"max_elements": 256})

    def test_tries_a_value_for_none_that_the_reference_provides_for(self):
        def loss(logits, labels, ignored):
            return F.cross_entropy(logits, labels, ignore_index=ignored)

        def counts_all_rows(logits, labels, ignored):
            return F.cross_entropy(logits, labels, reduction="sum") / len(labels)

        def lookup(table, ids):
            return table[ids.clamp(min=0)] * (ids >= 0)[:, None]

        inputs = [randn(6, 20), torch.tensor([3, 0, 19, 7, 7, 1])]
        self.fails(counts_all_rows, loss, [*inputs, -100], "-100")
        self.fails(lambda table, ids: table[ids], lookup, [randn(20, 6), inputs[1]], "-1")

    def test_tries_no_such_value_unasked(self):
        def loss(logits, labels):
            return F.cross_entropy(logits, labels, reduction="none")

        def up_to(table, ends):
            return torch.stack([table[end] + table[: end + 1].sum(0) for end in ends.tolist()])

        def checked(reference, data, indices):
            assert (indices >= 0).all()
            return reference(data, indices)

        indices = torch.tensor([3, 0, 19, 7, 7, 1])
        for reference, data in (loss, randn(6, 20)), (up_to, randn(20, 5)):
            self.passes(functools.partial(checked, reference), reference, [data, indices])

    def test_takes_a_product_for_the_limit_that_an_extent_equals_by_chance(self):
        def checked(cache, table, lengths):
            assert (lengths <= table.shape[1] * cache.shape[1]).all()
            return gathered_mean(cache, table, lengths)

        table = torch.tensor([[4, 1, 6], [0, 8, 2]])
        self.passes(checked, paged_mean, [randn(10, 4, 12), table, torch.tensor([9, 5])])

    def test_leaves_a_routing_by_nan_or_a_masked_pick_open(self):
        def gates(scores, bias):
            picks = (scores + bias).topk(2).indices
            return torch.zeros_like(scores).scatter(1, picks, scores.gather(1, picks))

        def by_striking_out(scores, bias):
            keys = (scores + bias).nan_to_num(-math.inf, math.inf, -math.inf)
            out = torch.zeros_like(keys)
            for _ in range(2):
                pick = keys.argmax(1, keepdim=True)
                out.scatter_(1, pick, scores.gather(1, pick))
                keys.scatter_(1, pick, -math.inf)
            return out

        self.passes(by_striking_out, gates, [randn(5, 8), randn(8)])

    def test_varies_the_defaults_that_both_functions_have(self):
        def scaled(x, bias=None, eps=1e-3):
            return x / (x.abs() + eps)

        def fixed(x, bias=None, eps=1e-3):
            return scaled(x)

        self.fails(fixed, scaled, [randn(4, 8)], "eps")
        self.passes(lambda x: scaled(x), scaled, [randn(4, 8)])

    def test_finds_the_limit_of_indices_that_the_reference_needs_distinct(self):
        def store(rows, cache, slots):
            used = slots[slots >= 0]
            assert len(used.unique()) == len(used)
            cache[used] = rows[slots >= 0]

        def stores_padding(rows, cache, slots):
            cache[slots] = rows

        inputs = [randn(4, 8), randn(11, 8), torch.tensor([7, 0, 3, 5])]
        self.passes(store, store, inputs)
        self.fails(stores_padding, store, inputs, "-1")

    def test_varies_a_number_that_limits_indices(self):
        def counts(ids, experts):
            return F.one_hot(ids, experts).sum(0)

        def in_bytes(ids, experts):
            return counts(ids % 256, experts)

        def of_eight(ids, experts):
            assert experts == 8
            return counts(ids, experts)

        inputs = [torch.tensor([3, 0, 7, 7, 1]), 8]
        self.fails(in_bytes, counts, inputs, "experts")
        self.assertGreater(self.passes(of_eight, counts, inputs).unsupported, 0)

    def test_keeps_values_where_the_reference_takes_them(self):
        def decayed(x, decay):
            assert (decay <= 0).all()
            total = decay.cumsum(0)
            return (total[:, None] - total).clamp(max=0).exp().tril() @ x

        def factored(x, decay):
            total = decay.cumsum(0)
            return (total.exp()[:, None] * (-total).exp()).tril() @ x

        def mixed(x, shares):
            assert (shares.sum() - 1).abs() < 1e-5
            return x @ shares

        inputs = [randn(12, 4), -torch.rand(12)]
        self.passes(decayed, decayed, inputs)
        self.fails(factored, decayed, inputs)
        passed = self.passes(
            mixed, mixed, [randn(5, 4), torch.full((4,), 0.25) + torch.tensor([0.1, -0.1, 0, 0])]
        )
        self.assertIn("the values of shares", passed.never_varied)

    def test_varies_heads_that_may_be_a_multiple_of_others(self):
        def scores(q, k):
            return q @ k.repeat_interleave(len(q) // len(k), 0).mT

        def by_remainder(q, k):
            return q @ k.repeat(len(q) // len(k), 1, 1).mT

        inputs = [randn(4, 5, 8), randn(4, 6, 8)]
        self.passes(scores, scores, inputs)
        self.fails(by_remainder, scores, inputs)

    def test_tries_a_group_size_that_is_no_power_of_two(self):
        def sums(x, size):
            return x.view(len(x), x.shape[1] // size, size).sum(2)

        def by_shifts(x, size):
            return sums(x, size) * (size & (size - 1) == 0)

        self.fails(by_shifts, sums, [randn(4, 32), 8], "size=[36]")

    def test_lets_the_factor_of_a_product_with_one_term_be_rounded(self):
        def reference(x, v):
            return torch.einsum("bn,bnd->bd", x.float().sigmoid(), v.float()).bfloat16()

        def rounded(x, v):
            return (x.float().sigmoid().bfloat16().float()[:, None] @ v.float())[:, 0].bfloat16()

        inputs = [randn(8, 1, dtype=torch.bfloat16), randn(8, 1, 16, dtype=torch.bfloat16)]
        self.passes(rounded, reference, inputs)

    def test_varies_the_one_head_of_keys_and_values(self):
        def attend(q, k, v, by_remainder=False):
            heads = torch.arange(len(q))
            heads = heads % len(k) if by_remainder else heads // (len(q) // len(k))
            assert len(q) % len(k) == 0
            return ((q[:, None] * k[heads]).sum(-1, keepdim=True) * v[heads]).sum(1)

        inputs = [randn(8, 16), randn(1, 12, 16), randn(1, 12, 16)]
        self.passes(attend, attend, inputs)
        self.fails(functools.partial(attend, by_remainder=True), attend, inputs)

    def test_lets_a_kernel_refuse_another_filter_size_but_not_misread_it(self):
        def convolved(x, w):
            return torch.nn.functional.conv1d(x, w, padding="same")

        def only_three(x, w):
            if w.shape[2] != 3:
                raise ValueError("three taps")
            return convolved(x, w)

        inputs = [randn(2, 4, 16), randn(5, 4, 3)]
        self.assertGreater(self.passes(only_three, convolved, inputs).unsupported, 0)
        self.fails(lambda x, w: convolved(x, w[..., :3]), convolved, inputs)

    def test_passes_another_form_of_a_mean_that_loses_an_infinity(self):
        def blended(a, b):
            return 0.75 * a.float() + 0.25 * b.float()

        def stepped(a, b):
            return (a.double() + 0.25 * (b.double() - a.double())).float()

        def without_sign(a, b):
            return blended(a, b).nan_to_num(math.nan, math.inf, math.inf)

        inputs = [randn(6, 8), randn(6, 8)]
        self.passes(stepped, blended, inputs)
        self.fails(without_sign, blended, inputs)

    def test_passes_a_convolution_by_fft_only_under_fast(self):
        def direct(x, w):
            return torch.nn.functional.conv1d(x, w)

        def by_fft(x, w):
            size, taps = x.shape[2], w.shape[2]
            spectra = torch.fft.rfft(x, size)[:, None] * torch.fft.rfft(w, size).conj()
            return torch.fft.irfft(spectra.sum(2), size)[..., : size - taps + 1]

        options = {"domain": {"non_finite": False, "empty": False}, "dtypes": ["f32"]}
        inputs = [randn(2, 3, 20), randn(4, 3, 5)]
        self.passes(by_fft, direct, inputs, accuracy="fast", **options)
        self.fails(by_fft, direct, inputs, kind="inaccurate", **options)

    def test_keeps_the_rows_of_tensors_with_separate_results_equal_but_not_their_heads(self):
        def rotated(q, k, cos):
            return q * cos, k * cos

        def by_heads_of_q(q, k, cos):
            done = torch.arange(k.shape[-2])[:, None] < q.shape[-2]
            return q * cos, torch.where(done, k * cos, k)

        def by_rows_of_q(q, k, cos):
            return q * cos, k * cos if q.shape[:-2] == k.shape[:-2] else k.clone()

        inputs = [randn(6, 4, 16), randn(6, 4, 16), randn(16)]
        self.passes(by_rows_of_q, rotated, inputs)
        self.fails(by_heads_of_q, rotated, inputs, r"shape\[1\]")

    def test_tells_a_limit_from_equal_products_and_poisons_what_lengths_leave_out(self):
        inputs = [randn(16, 16, 4), torch.randperm(16).view(4, 4), torch.tensor([20, 64, 8, 40])]
        seen = []

        def noting(cache, table, lengths):
            seen.append(bool(cache.isnan().any()))
            return gathered_mean(cache, table, lengths)

        self.passes(noting, paged_mean, inputs)
        self.assertGreater(sum(seen), len(seen) / 3)
        self.fails(functools.partial(gathered_mean, by_zero=True), paged_mean, inputs, "nan")

    def test_hides_the_first_tiles_of_scores(self):
        def reference(scores, values):
            return scores.softmax(-1) @ values

        def masked(attend, **options):
            def call(scores, values, keep):
                return attend(scores.masked_fill(~keep, -math.inf), values, **options)

            return call

        inputs, keep = [randn(3, 8), randn(8, 5)], torch.rand(3, 8) < 0.8
        domain = {"ranks": [2]}
        self.passes(in_tiles, reference, inputs, domain=domain)
        wrong = functools.partial(in_tiles, is_guarded=False)
        self.fails(wrong, reference, inputs, "got nan", domain=domain)
        wrong, right = masked(in_tiles, is_guarded=False), masked(reference)
        self.fails(wrong, right, [*inputs, keep], "got nan", domain={**domain, "non_finite": False})

    def test_sets_one_input_above_the_others_in_a_long_call(self):
        def with_sink(scores, sink, per_split=False):
            count = math.ceil(scores.shape[1] / 256) if per_split else 1
            sinks = sink[:, None].expand(-1, max(count, 1))
            shares = torch.cat([scores, sinks], 1).float().softmax(1)
            return shares[:, : scores.shape[1]].to(scores.dtype)

        inputs = [randn(3, 8, dtype=torch.bfloat16), randn(3, dtype=torch.bfloat16)]
        self.fails(
            functools.partial(with_sink, per_split=True),
            with_sink,
            inputs,
            "256",
            "inaccurate wrong_value",
        )

    def test_lets_features_go_on_past_those_that_are_scaled(self):
        def reference(x, scale):
            width = 2 * len(scale)
            return torch.cat([x[:, :width] * scale.repeat(2), x[:, width:]], 1)

        def drops_the_rest(x, scale):
            out = reference(x, scale)
            out[:, 2 * len(scale) :] = 0
            return out

        def whole_only(x, scale):
            assert x.shape[1] == 2 * len(scale)
            return reference(x, scale)

        inputs = [randn(3, 16), randn(8)]
        self.assertGreater(self.passes(whole_only, reference, inputs).unsupported, 0)
        self.fails(drops_the_rest, reference, inputs)

    def test_lets_a_result_be_a_view_where_the_references_is(self):
        def last_state(steps, state):
            for step in steps.T[:4]:
                state = state * 0.5 + step
            return state

        def in_place_of_a_copy(steps, state):
            return state if steps.shape[1] == 1 else last_state(steps, state)

        inputs = [randn(3, 5), randn(3)]
        self.passes(last_state, last_state, inputs)
        self.fails(in_place_of_a_copy, last_state, inputs, kind="result_aliases_input wrong_value")

    def test_lets_nan_spread_in_its_item_but_not_to_another(self):
        def by_product(x, dim=1):
            ones = torch.ones(x.shape[dim], x.shape[dim])
            return x @ ones.triu() if dim == 1 else (ones.diag().diag() @ x).cumsum(1)

        inputs = {"x": opcert.tensor("b, n")}
        options = {"dims": {"b": range(1, 40), "n": range(1, 40)}}
        self.passes(by_product, lambda x: x.cumsum(1), inputs, **options)
        wrong = functools.partial(by_product, dim=0)
        self.fails(wrong, lambda x: x.cumsum(1), inputs, "got nan", **options)

    def test_keeps_the_ends_of_groups_rising(self):
        def grouped(x, scales, ends):
            out = torch.zeros_like(x)
            for scale, start, end in zip(scales, [0, *ends.tolist()], ends.tolist(), strict=False):
                out[start:end] = x[start:end] * scale
            assert len(scales) == len(ends)
            return out

        def by_owner(x, scales, ends, tile=1):
            assert (ends.diff() >= 0).all() and ends[-1:].sum() == len(x)
            first_rows = torch.arange(len(x)) // tile * tile
            return x * scales[(first_rows[:, None] >= ends).sum(1), None]

        inputs = [randn(32, 5), randn(4), torch.tensor([8, 16, 24, 32])]
        self.passes(by_owner, grouped, inputs)
        self.fails(functools.partial(by_owner, tile=8), grouped, inputs)

    def test_has_empty_sequences_with_two_equal_offsets(self):
        def ragged(q, k, q_starts, k_starts, stops_at_empty=False):
            out = torch.zeros_like(q)
            for at in range(len(q_starts) - 1):
                rows = slice(q_starts[at], q_starts[at + 1])
                if stops_at_empty and rows.start == rows.stop:
                    break
                out[rows] = q[rows] + k[k_starts[at] : k_starts[at + 1]].sum(0)
            return out

        starts = torch.tensor([0, 4, 8, 16])
        inputs = [randn(16, 5), randn(16, 5), starts, starts]
        self.fails(functools.partial(ragged, stops_at_empty=True), ragged, inputs)

    def test_asks_no_more_of_a_kernel_than_a_caller_would(self):
        def written(cache, rows, slots):
            cache = cache.clone()
            for row, slot in zip(rows, slots.tolist(), strict=True):
                cache[slot] = row
            return cache

        def to_distinct_slots(cache, rows, slots):
            assert len(slots.unique()) == len(slots)
            return written(cache, rows, slots)

        def of_two_parts(cache):
            assert cache.shape[1] == 2
            return cache[:, 0] - cache[:, 1]

        inputs = [randn(20, 3), randn(6, 3), torch.randperm(20)[:6]]
        self.passes(to_distinct_slots, written, inputs)
        self.passes(of_two_parts, lambda cache: cache[:, 0] - cache[:, 1], [randn(5, 2, 7)])
        self.passes(
            lambda x, k: x.topk(k, largest=False).values,
            lambda x, k: x.sort().values[:, :k],
            [randn(3, 16), 4],
        )

    def test_skews_only_the_dtypes_that_can_be(self):
        self.passes(torch.neg, torch.neg, [randn(3, 5)], dtypes=["f32", "i32", "c64"])


class EmptyCalls(Checking):
    def test_lets_a_kernel_refuse_a_mean_of_no_rows_but_not_their_sum(self):
        def divided(x):
            return x.sum() * (1 / len(x))

        options = {"inputs": [randn(6, 4)]}
        self.passes(divided, lambda x: x.sum() / len(x), **options)
        self.fails(
            lambda x: divided(x) * len(x), lambda x: x.sum(), **options, kind="refused_valid"
        )
