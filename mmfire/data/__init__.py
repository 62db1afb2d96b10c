"""Labels and images in, one validated data set out; splits and training crops. No torch."""
