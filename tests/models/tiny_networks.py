"""Tiny PyTorch networks, each put together as a well-known family is."""

import torch
from torch import nn
from torch.nn import functional


def conv(inputs, outputs, size=3, stride=1, dilation=1, activation=nn.SiLU):
    layer = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), activation())


class Suppress(torch.autograd.Function):
    """NonMaxSuppression, as detectors' export scripts add it."""

    @staticmethod
    def forward(_context, _boxes, _scores):
        return torch.zeros(3, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph, boxes, scores):
        limits = (graph.op("Constant", value_t=torch.tensor([limit])) for limit in (6, 0.45, 0.3))
        return graph.op("NonMaxSuppression", boxes, scores, *limits)


class Yolo(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(conv(3, 8, stride=2), conv(8, 16, stride=2))
        self.half_block, self.join, self.down = conv(8, 8), conv(24, 16, 1), conv(16, 16, stride=2)
        self.pyramid, self.fuse = conv(48, 16, 1), conv(32, 16, 1)
        self.heads = nn.ModuleList(nn.Conv2d(16, 4 * 8 + 3, 1) for _ in range(2))

    def forward(self, image):
        a, b = self.stem(image).chunk(2, 1)
        fine = self.join(torch.cat([a, b, b + self.half_block(b)], 1))
        pooled = [self.down(fine)]
        pooled += [functional.max_pool2d(pooled[-1], 5, 1, 2) for _ in range(2)]
        coarse = self.pyramid(torch.cat(pooled, 1))
        fine = self.fuse(torch.cat([functional.interpolate(coarse, scale_factor=2), fine], 1))
        rows, centres, strides = [], [], []
        for head, level, stride in zip(self.heads, (fine, coarse), (4, 8), strict=True):
            y, x = torch.meshgrid(*(torch.arange(size) + 0.5 for size in level.shape[2:]), indexing="ij")
            rows.append(head(level).flatten(2))
            centres.append(torch.stack([x, y], -1).view(-1, 2))
            strides.append(torch.full((level.shape[2] * level.shape[3], 1), float(stride)))
        sides, logits = torch.cat(rows, 2).split([32, 3], 1)
        sides = (sides.view(sides.shape[0], 4, 8, -1).softmax(2) * torch.arange(8.0)[:, None]).sum(2).transpose(1, 2)
        centre = torch.cat(centres)
        boxes = torch.cat([centre - sides[..., :2], centre + sides[..., 2:]], -1) * torch.cat(strides)
        return boxes, logits.sigmoid()


class YoloWithSuppression(Yolo):
    def forward(self, image):
        boxes, scores = super().forward(image)
        best, classes = scores.max(1, keepdim=True)
        kept = Suppress.apply(boxes + 4096 * classes.transpose(1, 2).float(), best)
        frame, box = kept[:, 0], kept[:, 2]
        columns = [frame[:, None].float(), boxes[frame, box], classes[frame, :, box].float(), best[frame, :, box]]
        return torch.cat(columns, 1)


class RetinaNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList([conv(3, 8, 7, 2, activation=nn.ReLU), conv(8, 8, 3, 2, activation=nn.ReLU)])
        self.tower = nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1), nn.GroupNorm(2, 8), nn.ReLU(), nn.Conv2d(8, 14, 3, 1, 1))

    def forward(self, image):
        fine = self.levels[0](image)
        coarse = self.levels[1](fine)
        boxes, scores, labels = [], [], []
        for level in (fine + functional.interpolate(coarse, size=fine.shape[2:]), coarse):
            rows = self.tower(level)[0].permute(1, 2, 0).reshape(-1, 7)
            score = rows[:, 4:].sigmoid().flatten()
            (places,) = torch.where(score > 0.6)
            count = torch.min(torch.tensor(9), torch.onnx.operators.shape_as_tensor(places)[0])
            score, best = score[places].topk(count)
            offsets = rows[torch.div(places[best], 3, rounding_mode="floor"), :4]
            sizes = offsets[:, 2:].clamp(max=4).exp()
            boxes.append(torch.stack([offsets[:, :2] - sizes, offsets[:, :2] + sizes], 1).flatten(1))
            scores.append(score)
            labels.append(places[best] % 3)
        boxes, scores, labels = torch.cat(boxes), torch.cat(scores), torch.cat(labels)
        kept = Suppress.apply((boxes + labels[:, None] * (boxes.max() + 1))[None], scores[None, None])[:, 2]
        return boxes[kept], scores[kept], labels[kept]


class DeepLab(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(conv(3, 8, stride=2, activation=nn.Hardswish), nn.MaxPool2d(3, 2, ceil_mode=True))
        self.branches = nn.ModuleList(conv(8, 8, dilation=rate, activation=nn.ReLU) for rate in (1, 3, 12))
        self.whole = nn.Sequential(nn.AdaptiveAvgPool2d(1), conv(8, 8, 1))
        self.head = nn.Conv2d(32, 5, 1)

    def forward(self, image):
        x = self.stem(image)
        whole = functional.interpolate(self.whole(x), size=x.shape[2:], mode="bilinear")
        logits = self.head(torch.cat([*(branch(x) for branch in self.branches), whole], 1))
        return functional.interpolate(logits, size=image.shape[2:], mode="bilinear", align_corners=True)


class DiffusionUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.time, self.first, self.down = nn.Linear(16, 16), nn.Conv2d(4, 16, 3, 1, 1), nn.Conv2d(16, 16, 3, 2)
        self.norms = nn.ModuleList(nn.GroupNorm(4, channels) for channels in (16, 16, 32))
        self.middle, self.last = nn.Conv2d(16, 16, 3, 1, 1), nn.Conv2d(32, 4, 3, 1, 1)
        self.attention, self.gate = nn.MultiheadAttention(16, 2, kdim=8, vdim=8, batch_first=True), nn.Linear(16, 32)

    def forward(self, latent, step, text):
        angles = step.expand(latent.shape[0])[:, None].float() * torch.exp(-torch.arange(8) * 1.15)
        time = self.time(torch.cat([angles.cos(), angles.sin()], -1))
        skip = self.first(latent)
        x = self.down(functional.pad(skip, (0, 1, 0, 1)))
        x = x + self.middle(functional.silu(self.norms[0](x)) + time[:, :, None, None])
        tokens = self.norms[1](x).flatten(2).transpose(1, 2)
        value, gate = self.gate(self.attention(tokens, text, text, need_weights=False)[0]).chunk(2, -1)
        x = x + (value * functional.gelu(gate)).transpose(1, 2).reshape(x.shape)
        return self.last(
            functional.silu(self.norms[2](torch.cat([functional.interpolate(x, skip.shape[2:]), skip], 1)))
        )


class SuperResolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.PixelUnshuffle(2), nn.Conv2d(12, 16, 5, 1, 2, padding_mode="reflect"), nn.PReLU(16)),
            *(nn.InstanceNorm2d(16, affine=True), nn.Conv2d(16, 48, 3, 1, 1), nn.PixelShuffle(4)),
        )

    def forward(self, image):
        return (self.body(image) + functional.interpolate(image, scale_factor=2, mode="bicubic")).clamp(0, 1)


def video_network():
    return nn.Sequential(
        *(nn.Conv3d(3, 8, (1, 5, 5), (1, 2, 2), (0, 2, 2)), nn.BatchNorm3d(8), nn.ReLU(), nn.MaxPool3d(3, 2, 1)),
        *(nn.Conv3d(8, 8, 3, 1, 1, groups=8), nn.Conv3d(8, 16, (3, 1, 1), 1, (1, 0, 0)), nn.Mish()),
        *(nn.ConvTranspose3d(16, 8, 2, 2), nn.Upsample(scale_factor=2, mode="trilinear"), nn.AvgPool3d(2)),
        *(nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(8, 5)),
    )


class PackedLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.lstm, self.gru = nn.Embedding(50, 8), nn.LSTM(8, 8, 2, bidirectional=True), nn.GRU(16, 8)

    def forward(self, ids, attention_mask):
        lengths = attention_mask.sum(1)
        packed = nn.utils.rnn.pack_padded_sequence(self.words(ids).transpose(0, 1), lengths, enforce_sorted=False)
        packed, (last, _) = self.lstm(packed)
        return nn.utils.rnn.pad_packed_sequence(self.gru(packed)[0], batch_first=True)[0], last


class Flow(nn.Module):
    """A correlation volume, a warp and a convex upsampling, as in RAFT."""

    def __init__(self):
        super().__init__()
        self.features, self.head = conv(3, 8, stride=2), nn.Conv2d(9, 2 + 36, 3, 1, 1)

    def forward(self, first, second):
        a, b = self.features(first), self.features(second)
        batch, _, height, width = a.shape
        volume = torch.einsum("bchw,bcuv->bhwuv", a, b).reshape(-1, 1, height, width)
        y, x = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
        near = torch.stack(torch.meshgrid(*[torch.linspace(-0.2, 0.2, 3)] * 2, indexing="ij"), -1)
        grid = torch.stack([x, y], -1).repeat(batch, 1, 1).view(-1, 1, 1, 2) + near
        looked_up = functional.grid_sample(volume, grid, align_corners=True).view(batch, height, width, 9)
        flow, mask = self.head(looked_up.permute(0, 3, 1, 2)).split([2, 36], 1)
        patches = functional.unfold(flow, 3, padding=1).view(batch, 2, 9, 1, 1, height, width)
        fine = (mask.view(batch, 1, 9, 2, 2, height, width).softmax(2) * patches).sum(2)
        return fine.permute(0, 1, 4, 2, 5, 3).reshape(batch, 2, 2 * height, 2 * width)


class PointCloud(nn.Module):
    """Edge convolutions over nearest neighbours, and a sum over a graph's edges."""

    def __init__(self):
        super().__init__()
        self.edges = conv(6, 8, 1, activation=nn.LeakyReLU)

    def forward(self, points):
        batch, count, _ = points.shape
        nearest = (points[:, :, None] - points[:, None]).square().sum(-1).topk(3, largest=False)[1]
        neighbours = points[torch.arange(batch)[:, None, None], nearest]
        own = points[:, :, None].expand_as(neighbours)
        x = self.edges(torch.cat([neighbours - own, own], -1).permute(0, 3, 1, 2)).amax(-1)
        sums = torch.zeros_like(x).scatter_add(2, nearest[:, None, :, 1].expand(batch, 8, count), x)
        return functional.normalize(x + sums)


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.bags = nn.ModuleList(nn.EmbeddingBag(50, 8, mode=mode) for mode in ("sum", "mean", "max"))
        self.bottom, self.top = nn.Linear(4, 8), nn.Linear(14, 1)

    def forward(self, dense, ids):
        x = torch.stack([self.bottom(dense).relu(), *(bag(ids) for bag in self.bags)], 1)
        pairs = (x @ x.transpose(1, 2))[:, [1, 2, 2, 3, 3, 3], [0, 0, 1, 0, 1, 2]]
        return self.top(torch.cat([x[:, 0], pairs], 1)).sigmoid()


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.model = nn.Embedding(50, 16), nn.Transformer(16, 2, 1, 1, 32, batch_first=True)

    def forward(self, ids, attention_mask, target_ids):
        future = torch.full((target_ids.shape[1],) * 2, -torch.inf).triu(1)
        masks = {"tgt_mask": future, "src_key_padding_mask": attention_mask == 0, "tgt_is_causal": False}
        return self.model(self.words(ids), self.words(target_ids), **masks).log_softmax(-1)
