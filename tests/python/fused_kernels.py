"""References, and right kernels for them in several styles. Keywords put faults in."""

import math

import torch
import torch.nn.functional as F


def rms_norm(x, weight, eps):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype)


def textbook_rms_norm(x, weight, eps):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


def blocked_sum(x, block=128):
    padded = F.pad(x, (0, -x.shape[-1] % block))
    return padded.unflatten(-1, (padded.shape[-1] // block, block)).sum(-2).flip(-1).sum(-1)


def wide_rms_norm(x, weight, eps):
    wide = x.float()
    root = (blocked_sum(wide * wide)[..., None] / x.shape[-1] + eps).sqrt()
    return wide / root * weight.float()


def fused_rms_norm(x, weight, eps):
    return wide_rms_norm(x, weight, eps).to(x.dtype)


def rms_norm_function(fault=""):
    class RmsNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight, eps):
            scale = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)
            ctx.save_for_backward(x, weight, scale)
            return (x.float() * scale).to(x.dtype) * weight

        @staticmethod
        def backward(ctx, dy):
            x, weight, scale = ctx.saved_tensors
            if fault == "zeros":
                return torch.zeros_like(x), torch.zeros_like(weight), None
            if fault == "strides" and 0 not in dy.stride():
                dy = dy.as_strided(dy.shape, dy.contiguous().stride())
            h, m = x.float() * scale, dy.float() * weight.float()
            dx = scale * (m - h * (m * h).mean(-1, keepdim=True))
            rows = (dy.float() * h).reshape(math.prod(x.shape[:-1]), x.shape[-1])
            dw = rows.sum(0).to(x.dtype)
            if fault == "subset" and not ctx.needs_input_grad[0]:
                dw = None
            return dx.to(x.dtype), dw, None

    return lambda x, weight, eps: RmsNorm.apply(x, weight, eps)


def layer_norm(x, weight, bias):
    return F.layer_norm(x, x.shape[-1:], weight, bias)


def welford_layer_norm(x, weight, bias):
    wide, count = x.float(), 0
    mean = squares = wide.new_zeros(*x.shape[:-1], 1)
    for part in wide.split(max(7, x.shape[-1] // 9), -1):
        own, shift = part.shape[-1], part.mean(-1, keepdim=True) - mean
        squares = squares + (part - part.mean(-1, keepdim=True)).square().sum(-1, keepdim=True)
        squares = squares + shift * shift * (count * own / max(count + own, 1))
        mean, count = mean + shift * (own / max(count + own, 1)), count + own
    return ((wide - mean) * (squares / count + 1e-5).rsqrt() * weight + bias).to(x.dtype)


def layer_norm_gradients(x, weight, dy):
    leaves = [one.detach().requires_grad_() for one in (x, weight, torch.zeros_like(weight))]
    return torch.autograd.grad(layer_norm(*leaves), leaves, dy)


def layer_norm_backward(x, weight, dy, rows=None):
    scale = (x.var(-1, correction=0, keepdim=True) + 1e-5).rsqrt()
    h, m = (x - x.mean(-1, keepdim=True)) * scale, dy * weight
    dx = scale * (m - m.mean(-1, keepdim=True) - h * (m * h).mean(-1, keepdim=True))
    flat = (math.prod(x.shape[:-1]), x.shape[-1])
    return dx, (dy * h).reshape(flat).sum(0), dy.reshape(flat)[:rows].sum(0)


def causal_mask(queries, keys, shift):
    return torch.arange(keys) > torch.arange(queries)[:, None] + shift


def eager_attention(q, k, v, mask=None, causal=False):
    scores = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
    if mask is not None:
        scores = scores + mask
    if causal:
        hidden = causal_mask(*scores.shape[-2:], k.shape[-2] - q.shape[-2])
        scores = scores.masked_fill(hidden, -math.inf)
    return scores.float().softmax(-1).to(q.dtype) @ v


def tiled_attention(q, k, v, mask=None, causal=False, top_left=False, base_2=False, gain=1.0):
    keys = k.shape[-2]
    top = torch.full((*q.shape[:-1], 1), -math.inf)
    total, out = torch.zeros_like(top), torch.zeros(*q.shape[:-1], v.shape[-1])
    block, stretch = max(32, keys // 8), math.log2(math.e) if base_2 else 1
    for start in range(0, keys, block):
        at = slice(start, start + block)
        scores = q.float() @ k[..., at, :].float().transpose(-1, -2) * q.shape[-1] ** -0.5
        if mask is not None:
            scores = scores + mask[..., at]
        if causal:
            hidden = causal_mask(q.shape[-2], keys, 0 if top_left else keys - q.shape[-2])
            scores = scores.masked_fill(hidden[:, at], -math.inf)
        scores = scores * stretch
        new_top = torch.maximum(top, scores.amax(-1, keepdim=True))
        origin = new_top.masked_fill(new_top == -math.inf, 0)
        exp = torch.exp2 if base_2 else torch.exp
        kept, p = exp(top - origin), exp(scores - origin)
        total, top = total * kept + p.sum(-1, keepdim=True), new_top
        out = out * kept + p.to(q.dtype).float() @ v[..., at, :].float()
    return (out / total * gain if keys else out).to(q.dtype)


def own_attention(q, k, v):
    # On the CPU, PyTorch's own misreads some layouts.
    dense = (one.clone(memory_format=torch.contiguous_format) for one in (q, k, v))
    return F.scaled_dot_product_attention(*dense)


def im2col_conv2d(x, weight, bias, stride, padding):
    height = (x.shape[2] + 2 * padding - weight.shape[2]) // stride + 1
    width = (x.shape[3] + 2 * padding - weight.shape[3]) // stride + 1
    columns = F.unfold(x.float(), weight.shape[2:], padding=padding, stride=stride)
    product = weight.float().flatten(1) @ columns + bias.float()[:, None]
    return product.view(len(x), len(weight), height, width).to(x.dtype)


def truncated(x, bits):
    return (x.contiguous().view(torch.int32) & -(1 << bits)).view(torch.float32)


def quantise(x, reciprocal=False, rounding=torch.round):
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-8) / 127
    scaled = x.float() * (1 / scale) if reciprocal else x.float() / scale
    return rounding(scaled).clamp(-127, 127).to(torch.int8), scale


def top_2_from_the_back(x):
    values, places = x.flip(-1).sort(dim=-1, descending=True, stable=True)
    return values[..., :2].clone(), x.shape[-1] - 1 - places[..., :2]


def ragged_sums(x, offsets):
    ends = offsets.tolist()
    return torch.stack([x[ends[at] : ends[at + 1]].sum(0) for at in range(len(ends) - 1)])


def checked_ragged_sums(x, offsets):
    if offsets[0] != 0 or offsets[-1] != len(x) or (offsets.diff() < 0).any():
        raise ValueError("bad offsets")
    owners = torch.repeat_interleave(offsets.diff())
    return x.new_zeros(len(offsets) - 1, x.shape[1]).index_add_(0, owners, x)


def write_cache(cache, rows, slots):
    cache[slots] = rows


def write_cache_backwards(cache, rows, slots):
    cache.index_copy_(0, slots.flip(0), rows.flip(0))


def paged_attention(q, keys, values, table, lengths):
    out = torch.empty_like(q)
    for row, length in enumerate(lengths.tolist()):
        k, v = (one[table[row]].flatten(0, 1)[:length] for one in (keys, values))
        out[row] = (k @ q[row] * q.shape[-1] ** -0.5).softmax(0) @ v
    return out


def gathered_attention(q, keys, values, table, lengths, extra=0):
    k, v = keys[table].flatten(1, 2), values[table].flatten(1, 2)
    past = torch.arange(k.shape[1]) >= lengths[:, None] + extra
    scores = ((k * q[:, None]).sum(-1) / math.sqrt(q.shape[-1])).masked_fill(past, -math.inf)
    return (scores.softmax(-1)[..., None] * v.masked_fill(past[..., None], 0)).sum(1)


def mx_quantise(x):
    blocks = x.float().unflatten(-1, (x.shape[-1] // 32, 32))
    exponent = blocks.abs().amax(-1, keepdim=True).clamp(min=2.0**-100).log2().floor() - 8
    scaled = (blocks / exponent.exp2()).clamp(-448, 448)
    return scaled.to(torch.float8_e4m3fn).view(x.shape), (exponent[..., 0] + 127).byte()


def mx_by_bits(x, via=torch.float32):
    blocks = x.float().unflatten(-1, (x.shape[-1] // 32, 32))
    code = (blocks.abs().amax(-1, keepdim=True).clamp(min=2.0**-100).view(torch.int32) >> 23) - 8
    scaled = (blocks * (254 - code << 23).view(torch.float32)).to(via).float().clamp(-448, 448)
    return scaled.to(torch.float8_e4m3fn).reshape(x.shape), code[..., 0].byte()


FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def from_fp4(packed):
    pairs = packed.view(torch.uint8).long()
    return torch.cat([FP4, -FP4])[torch.stack([pairs & 15, pairs >> 4], -1)]


def to_fp4(pairs):
    codes = torch.bucketize(pairs.abs(), (FP4[1:] + FP4[:-1]) / 2) + 8 * (pairs < 0)
    return (codes[..., 0] | codes[..., 1] << 4).byte().view(torch.float4_e2m1fn_x2)


def routed_experts(x, gate, experts):
    scores, chosen = (x @ gate).topk(2)
    shares, out = scores.float().softmax(-1), x.new_zeros(len(x), experts.shape[-1]).float()
    for expert, weight in enumerate(experts):
        tokens, slots = torch.where(chosen == expert)
        out.index_add_(0, tokens, (x[tokens] @ weight) * shares[tokens, slots, None])
    return out.to(x.dtype)


def gathered_experts(x, gate, experts, swapped_from=None):
    scores, chosen = (x.float() @ gate.float()).topk(2)
    shares = scores.softmax(-1)
    if swapped_from is not None:
        shares[swapped_from:] = shares[swapped_from:].flip(-1)
    outs = torch.einsum("td,tkdn->tkn", x.float(), experts.float()[chosen])
    return (outs * shares[..., None]).sum(1).to(x.dtype)
