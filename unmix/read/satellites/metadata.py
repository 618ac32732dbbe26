"""HANDOVER"""

from unmix.read.satellites.user_stack import with_satellite_metadata as with_satellite_metadata  # HANDOVER
