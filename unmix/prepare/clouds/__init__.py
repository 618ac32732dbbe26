"""Find the clouds that no quality layer flags, so that a blind run does not take them for a material.

`gauge` measures how much cloud a pixel holds, `patches` tells a cloud from bright ground by its shape in the image,
and `masking` applies both to a scene.
"""
