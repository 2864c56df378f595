"""The reference for KL's yardsticks: copies rounded by the `gguf` package."""

import copy
import re

import gguf
import torch


def by_gguf(matrix, scheme):
    kind = gguf.GGMLQuantizationType[scheme]
    packed = gguf.quantize(matrix.detach().float().contiguous().numpy(), kind)
    return torch.from_numpy(gguf.dequantize(packed, kind)).to(matrix.dtype)


def rounded_copy(model, scheme, matrices=r"_proj\.weight", input_first=None):
    model = copy.deepcopy(model)
    for name, weight in model.named_parameters():
        if re.search(matrices, name):
            rows = weight.data.mT if input_first and re.search(input_first, name) else weight.data
            rows.copy_(by_gguf(rows, scheme))
    return model
