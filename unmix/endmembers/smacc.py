"""HANDOVER"""

from unmix.endmembers.alternatives.smacc import Smacc as Smacc  # HANDOVER
