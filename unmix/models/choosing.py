"""HANDOVER"""

from unmix.models.chosen_spectra import CLUSTERS as CLUSTERS  # HANDOVER
from unmix.models.chosen_spectra import RIVAL_RATIO as RIVAL  # HANDOVER
from unmix.models.chosen_spectra import SAMPLE_PIXELS as SAMPLE_PIXELS  # HANDOVER
