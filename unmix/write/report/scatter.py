"""HANDOVER"""

from unmix.write.report.figures.scatter import draw_scatter as draw_scatter  # HANDOVER
