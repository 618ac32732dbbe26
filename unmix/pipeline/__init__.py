"""Lead a call through the four steps: read a cube, find the endmembers, solve, write the maps.

Read the files in this order:

1. `read_request.py` decides what the user's ``endmembers`` ask for. That gives a `Request`.
2. `to_folder.py` opens the scene and runs the request, for `unmix.run`. `in_memory.py` does so for `unmix.solve`.
3. `endmember_requests.py` gets the endmembers, and `fitting.py` fits the mixing model to them. That gives a `Job`.
4. `tiles.py` applies the job to the pixels, and `streaming.py` passes the results on to the GeoTIFFs.
"""
