"""FSCL's model at a size that trains in minutes on a CPU."""

from edge_node.learning.models.base import Architecture
from edge_node.learning.models.densenet import PAPER_SETTINGS, GafDenseNet

ARCHITECTURE = Architecture(
    "gaf-small",
    "series-64",
    lambda classes: GafDenseNet(len(classes), blocks=(1, 1), growth=8, projection=32),
    defaults=PAPER_SETTINGS,
)
