"""Today's architectures. Kernels may be tuned on CURRENT; HELD_OUT is only ever timed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .cases import Feeds, Recipe
from .models import noise


def exported(
    name: str,
    make: Callable[[], Any],
    *inputs: np.ndarray,
    call: Callable[..., Any] = lambda network, *tensors: network(*tensors),
    dynamo: bool = False,
) -> Recipe:
    """`call` runs the network that `make` builds. `dynamo` chooses between PyTorch's exporters."""

    def write(path: Path) -> list[Feeds]:
        import torch

        class Wrapped(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.network = make()

            def forward(self, *tensors: Any) -> Any:
                return call(self.network, *tensors)

        torch.manual_seed(0)
        module, tensors = Wrapped().eval(), tuple(map(torch.from_numpy, inputs))
        learn_batch_statistics(module, tensors)
        names = [f"input_{i}" for i in range(len(inputs))]
        torch.onnx.export(
            module, tensors, path, input_names=names, dynamo=dynamo, external_data=False
        )
        return [dict(zip(names, inputs, strict=True))]

    return Recipe(name, write)


def learn_batch_statistics(module: Any, tensors: tuple[Any, ...]) -> None:
    """Without them an untrained network's activations vanish, and hide faults."""
    import torch

    layers = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for layer in layers:
        layer.train().momentum = None
    if layers:
        with torch.no_grad():
            module(*(torch.cat([x, 2 * torch.randn_like(x)]) for x in tensors))
    module.eval()


def timm_model(architecture: str) -> Callable[[], Any]:
    return lambda: __import__("timm").create_model(architecture)


def torchvision_model(architecture: str, **options: Any) -> Callable[[], Any]:
    return lambda: __import__("torchvision").models.get_model(architecture, **options)


def pretrained(repository: str, kind: str = "AutoModel") -> Callable[[], Any]:
    return lambda: getattr(__import__("transformers"), kind).from_pretrained(repository)


def untrained(kind: str, **settings: Any) -> Callable[[], Any]:
    def make() -> Any:
        model = getattr(__import__("transformers"), kind)
        return model(model.config_class(**settings))

    return make


def image(batch: int = 1, height: int = 224, width: int = 0) -> np.ndarray:
    return noise(batch, 3, height, width or height)


def text(batch: int, length: int) -> list[np.ndarray]:
    tokens = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    return [tokens, np.ones_like(tokens)]


def first_output(network: Any, *tensors: Any) -> Any:
    return network(*tensors)[0]


def masks(network: Any, x: Any) -> Any:
    return network(x)["out"]


def boxes_and_scores(network: Any, x: Any) -> Any:
    return tuple(network.head(list(network.backbone(x).values())).values())


def flow(network: Any, before: Any, after: Any) -> Any:
    return network(before, after, 4)[-1]


E5 = pretrained("intfloat/e5-small-v2")
NO_BACKBONE = {"weights_backbone": None}

CURRENT = [
    exported("mobilenet_v2", timm_model("mobilenetv2_100"), image()),
    exported("mobilenet_v3", timm_model("mobilenetv3_large_100"), image(), dynamo=True),
    exported("mobilenet_v4_batch8", timm_model("mobilenetv4_conv_small"), image(8)),
    exported("efficientnet_b0", timm_model("efficientnet_b0"), image()),
    exported("convnext_nano", timm_model("convnext_nano"), image()),
    exported("mobilevit_xs", timm_model("mobilevit_xs"), image(1, 256)),
    exported("deit_tiny_batch4", timm_model("deit_tiny_patch16_224"), image(4), dynamo=True),
    exported("swin_tiny", timm_model("swin_tiny_patch4_window7_224"), image()),
    exported("dinov2_small", pretrained("facebook/dinov2-small"), image(), call=first_output),
    exported("e5_small_256", E5, *text(1, 256), call=first_output, dynamo=True),
    exported("e5_small_24_batch8", E5, *text(8, 24), call=first_output),
    exported(
        "wav2vec2_base",
        pretrained("facebook/wav2vec2-base-960h"),
        noise(1, 32000),
        call=first_output,
    ),
    exported(
        "lraspp_segmentation",
        torchvision_model("lraspp_mobilenet_v3_large", **NO_BACKBONE),
        image(1, 384),
        call=masks,
    ),
    exported(
        "ssdlite_detection",
        torchvision_model("ssdlite320_mobilenet_v3_large", **NO_BACKBONE),
        image(1, 320),
        call=boxes_and_scores,
    ),
    exported(
        "raft_flow",
        torchvision_model("raft_small"),
        image(1, 128, 192),
        image(1, 128, 192)[..., ::-1].copy(),
        call=flow,
    ),
    exported(
        "mgp_str_ocr_batch2",
        untrained("MgpstrModel", hidden_size=192, num_attention_heads=3),
        image(2, 32, 128),
        call=first_output,
    ),
]

HELD_OUT = [
    exported("mnasnet_batch2", timm_model("mnasnet_100"), image(2, 192)),
    exported("regnety_004", timm_model("regnety_004"), image()),
    exported("efficientnet_v2_b0", timm_model("tf_efficientnetv2_b0"), image(1, 192)),
    exported("pit_tiny", timm_model("pit_ti_224"), image(), dynamo=True),
    exported(
        "distilbert_160",
        pretrained("distilbert/distilbert-base-uncased"),
        *text(1, 160),
        call=first_output,
    ),
    exported(
        "t5_small_encoder",
        pretrained("google-t5/t5-small", "T5EncoderModel"),
        *text(2, 100),
        call=first_output,
    ),
    exported(
        "segformer_b0",
        untrained("SegformerForSemanticSegmentation"),
        image(1, 256),
        call=first_output,
    ),
    exported(
        "deeplab_segmentation",
        torchvision_model("deeplabv3_mobilenet_v3_large", **NO_BACKBONE),
        image(1, 256),
        call=masks,
    ),
]
