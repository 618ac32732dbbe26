"""HANDOVER"""

from unmix.results.run import Run as Run  # HANDOVER
