"""The questions that follow a fit."""
