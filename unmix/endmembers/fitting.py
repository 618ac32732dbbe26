"""HANDOVER"""

from unmix.endmembers.distances import distances_from_others as distances_from_others  # HANDOVER
