"""HANDOVER"""

from unmix.pipeline.options.recorded_commands import describe_commands as describe_commands  # HANDOVER
