"""Which of a pretrained network's layers can stay fixed."""

from typing import Any

import torch
from torch import Tensor, nn

from multibox.nets.network import Network


def early_layers(network: Network, stride: int, device: torch.device) -> list[nn.Module]:
    """The backbone's layers that run before its maps get coarser than `stride`."""
    side = 4 * network.spec.input.multiple if network.spec.input.multiple else network.spec.input.size
    layers: list[nn.Module] = []
    past = False

    def note(layer: nn.Module, _: Any, output: Tensor) -> None:
        nonlocal past
        past = past or (output.ndim == 4 and 1 < output.shape[2] < side // stride)  # 1: a squeeze-excite gate
        if not past:
            layers.append(layer)

    weighted = [layer for layer in network.backbone.modules() if list(layer.parameters(recurse=False))]
    hooks = [layer.register_forward_hook(note) for layer in weighted]
    with torch.no_grad():
        network.eval()(torch.zeros(1, 3, side, side, device=device))
    for hook in hooks:
        hook.remove()
    return layers
