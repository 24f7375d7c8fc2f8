"""The methods, each written once against the Dataset seam, and the steps that they share."""
