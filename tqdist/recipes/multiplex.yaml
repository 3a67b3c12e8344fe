# Counts immune cells by phenotype in each region, and measures the distances between them.
steps:
  # Flattens a z-stack. A time series needs --set project.t=N.
  - project
  # Spectral tiles need their library:    --set unmix.library=library.csv
  # If its dyes are not named by marker:  --set 'unmix.markers={Opal 520: CD4, Opal 570: CD8}'
  - unmix: {optional: true}
  - tissue
  # To report on drawn regions:           --set 'regions.file=outlines/{image}.xml'
  # To cut groups out of them:            --set 'regions.exclude=[glomeruli, arteries]'
  # To leave out a band around one:       --set 'regions.bands_um={capsule: 400}'
  - regions
  # Channels named CD3, FOXP3, CD68 and so on are recognised.
  # For others:                           --set 'cells.markers={CD8: {channel: Cy5}}'
  # For H-DAB brightfield:                --set cells.markers=CD3
  - cells
  # To choose your own:                   --set 'phenotypes.phenotypes=[CD3+CD8-, CD68+CD163+]'
  - phenotypes
  - distances
  # Measures CD34 or CD31. For another:   --set positive_area.channel=SMA
  - positive_area: {optional: true}
