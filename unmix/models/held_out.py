"""HANDOVER"""

from unmix.models.mixing_forms import CLEARLY_BETTER as CLEARLY_BETTER  # HANDOVER
from unmix.models.mixing_forms import held_out_errors as held_out_errors  # HANDOVER
