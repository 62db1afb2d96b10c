"""The errors that a user can put right; the command line prints them without a traceback."""


class MmfireError(Exception):
    """Bad input or a failed run. The message names the cause."""


class DataError(MmfireError):
    """A data set or a label file cannot be used."""


class UnreadableImageError(MmfireError):
    """A file cannot be decoded as a picture."""


class UnsupportedImageError(MmfireError):
    """A picture that the model cannot judge, such as a thermal photo."""


class ModelError(MmfireError):
    """A model file, a checkpoint or pretrained weights cannot be loaded."""


class TrainingError(MmfireError):
    """A training run cannot start or go on."""
