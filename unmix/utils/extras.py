"""HANDOVER"""

from unmix.utils.errors import needs_extra as needs_extra  # HANDOVER
