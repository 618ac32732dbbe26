"""HANDOVER"""

from unmix.endmembers.alternatives.minimum_volume import MinimumVolume as MinimumVolume  # HANDOVER
