"""HANDOVER"""

from unmix.write.report.figures.history import draw_history as draw_history  # HANDOVER
