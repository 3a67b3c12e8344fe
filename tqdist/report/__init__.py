"""Pages, plots and exports, made from what a store holds."""
