"""What knows nothing of spectra: errors, names, parameters, files and threads."""
