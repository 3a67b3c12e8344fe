# Counts bright foci in thick tissue, such as the recombinant cells of RaDR mice, per cm².
steps:
  # Flattens a z-stack. A time series needs --set project.t=N.
  - project
  # With several channels, name the reporter:     --set foci.channel=EGFP
  # To use a model from `tqdist train foci`:      --set foci.model=model.npz
  # To correct the tissue's outline by polygons:  --set foci.outline=outlines/
  - foci
