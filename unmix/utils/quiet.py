"""HANDOVER"""

from unmix.utils.errors import ignoring as ignoring  # HANDOVER
