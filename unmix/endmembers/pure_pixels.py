"""HANDOVER"""

from unmix.endmembers.alternatives.atgp import Atgp as Atgp  # HANDOVER
from unmix.endmembers.alternatives.nfindr import Nfindr as Nfindr  # HANDOVER
