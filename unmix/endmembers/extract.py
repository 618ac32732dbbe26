"""HANDOVER"""

from unmix.endmembers.deviations import FEW_PIXELS as FEW_PIXELS  # HANDOVER
from unmix.endmembers.extraction import count_pool as count_pool  # HANDOVER
