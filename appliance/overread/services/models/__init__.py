"""From a name to a model that can be asked: the audited one, the judge and the encoders."""
