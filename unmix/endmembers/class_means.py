"""HANDOVER"""

from unmix.endmembers.deviations import class_means as class_means  # HANDOVER
