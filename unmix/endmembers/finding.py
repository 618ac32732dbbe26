"""HANDOVER"""

from unmix.endmembers.search import Search as Search  # HANDOVER
