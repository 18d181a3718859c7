"""Forward passes of small models, each with some ops that a recording of it must hold."""

import torch
import torch.nn.functional as F
from torch import nn

TOKENS = torch.arange(20).reshape(2, 10)
IMAGES = torch.linspace(-1, 1, 2 * 3 * 16 * 16).reshape(2, 3, 16, 16)
LABELS = torch.tensor([0, 2])


def weights(*shape):
    return torch.full(shape, 0.01)


def heads(x, count):
    return x.view(*x.shape[:2], count, -1).transpose(1, 2)


def merged(x):
    return x.transpose(1, 2).reshape(x.shape[0], x.shape[2], -1)


def next_token_loss(logits):
    return F.cross_entropy(logits[:, :-1].float().flatten(0, 1), TOKENS[:, 1:].flatten())


def llama():
    def norm(x):
        return weights(32) * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))

    def rotated(x):
        angles = torch.cat([weights(10, 1) @ weights(1, 4)] * 2, -1)
        return x * angles.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * angles.sin()

    x = F.embedding(TOKENS, weights(20, 32))
    q, k, v = (heads(F.linear(norm(x), weights(8 * n, 32)), n) for n in (4, 2, 2))
    mixed = F.scaled_dot_product_attention(
        rotated(q), rotated(k), v, is_causal=True, enable_gqa=True
    )
    x = x + F.linear(merged(mixed), weights(32, 32))
    gate, up = F.linear(norm(x), weights(96, 32)).chunk(2, -1)
    x = x + F.linear(F.silu(gate) * up, weights(32, 48))
    return next_token_loss(F.linear(norm(x), weights(20, 32)))


def block(x, mask):
    def norm(x):
        return F.layer_norm(x, (32,), weights(32), weights(32))

    q, k, v = (heads(y, 4) for y in F.linear(norm(x), weights(96, 32), weights(96)).split(32, -1))
    x = x + F.linear(merged(F.scaled_dot_product_attention(q, k, v, mask)), weights(32, 32))
    hidden = F.gelu(F.linear(norm(x), weights(64, 32)), approximate="tanh")
    return norm(x + F.dropout(F.linear(hidden, weights(32, 64)), training=False))


def gpt2():
    x = F.embedding(TOKENS, weights(20, 32)) + weights(10, 32)[TOKENS[0]]
    x = block(x, torch.ones(10, 10, dtype=torch.bool).tril())
    return next_token_loss(x @ weights(20, 32).t())


def vit():
    patches = F.conv2d(IMAGES, weights(32, 3, 4, 4), weights(32), 4).flatten(2).transpose(1, 2)
    x = block(torch.cat([weights(1, 1, 32).expand(2, -1, -1), patches], 1), None)
    return F.cross_entropy(F.linear(x[:, 0], weights(3, 32)), LABELS)


def convolved(channels, *window, **more):
    return nn.Sequential(nn.Conv2d(channels, 8, *window, **more), nn.BatchNorm2d(8), nn.ReLU(True))


# One norm learns its statistics, and one has them.
STEM = nn.Sequential(convolved(3, 7, 2, 3, bias=False), nn.MaxPool2d(3, 2, 1))
BRANCH = convolved(8, 3, padding="same").eval()
HEAD = nn.Sequential(nn.AdaptiveAvgPool2d((1, 1)), nn.Flatten(), nn.Linear(8, 3))


def resnet():
    x = STEM(IMAGES)
    return F.cross_entropy(HEAD(x + BRANCH(x)), LABELS)


MODELS = {
    "llama": (llama, {"linear", "matmul", "scaled_dot_product_attention", "cross_entropy"}),
    "gpt2": (gpt2, {"index", "matmul", "scaled_dot_product_attention", "layer_norm"}),
    "vit": (vit, {"conv2d", "scaled_dot_product_attention", "gelu"}),
    "resnet": (resnet, {"conv2d", "batch_norm", "max_pool2d", "adaptive_avg_pool2d", "linear"}),
}
