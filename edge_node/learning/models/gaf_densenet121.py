"""FSCL's model at full size: 224 × 224 fields, DenseNet121 and a projection to 256."""

from edge_node.learning.models.base import Architecture
from edge_node.learning.models.densenet import PAPER_SETTINGS, GafDenseNet

ARCHITECTURE = Architecture(
    "gaf-densenet121",
    "series-224",
    lambda classes: GafDenseNet(len(classes), blocks=(6, 12, 24, 16), growth=32, projection=256),
    defaults=PAPER_SETTINGS,
)
