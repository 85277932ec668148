"""The estimator of price models: shrunken additive effects, and what similar listings add to them."""
