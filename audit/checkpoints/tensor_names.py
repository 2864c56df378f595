"""Names of weights, which differ between a text model and the multimodal model around it."""

import re

OTHER_MODALITY = re.compile(r"vision|visual|audio|multi_modal|projector|connector")
_WRAPPING = re.compile(r"^((model|language_model|text_model|transformer)(\.|$))+")


def common_name(name: str) -> str:
    """The same in either class, and in older versions of transformers."""
    return _WRAPPING.sub("", name)
