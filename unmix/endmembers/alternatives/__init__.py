"""Offer well-known extractors beside the default one, each in its own file.

The default extractor borrows two of them: N-FINDR for a small table of spectra, and the smallest simplex to tell how
far off an endmember may be when no pixel is pure.
"""
