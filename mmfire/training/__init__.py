"""Training under MMDetection's Runner, from a config and data to model.pth."""
