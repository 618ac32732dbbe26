"""HANDOVER"""

from unmix.prepare.noise import noise_of_components as noise_of_components  # HANDOVER
