"""What each detector's scores should be, by its definition or by a library.

There is one module for each name in the registry, and it imports nothing from the product. It has
one of three functions, and may list more sets of parameters to try in `VARIANTS`.

- `fitted(history, probes, **parameters)` scores the probes after a batch fit to the history. The
  detector must come near that, also if it saw other data first and has had to forget it.
  `TOLERANCE` is the relative error that nine probes in ten stay within.
- `scores(events, **parameters)` gives each raw score exactly, for one key with a model of its own,
  NaN for no opinion.
- `of_series(series, tuning, **parameters)` does so for a detector that hands on a measure of the
  forecast. It is given one feature's `harness.Series`, in which no hold lasts.
"""
