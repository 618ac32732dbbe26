"""HANDOVER"""

from unmix.write.report.figures.pixel import draw_pixel as draw_pixel  # HANDOVER
