"""HANDOVER"""

from unmix.endmembers.extractor import Extractor as Extractor  # HANDOVER
