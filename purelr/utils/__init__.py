"""General-purpose utilities. They import no other part of purelr.

The modules can be read in any order. Start with `class_shape`, since it determines the shape of
the results that users get.

class_shape     shapes per-class results for binary and multiclass models
formatting      renders paragraphs and tables as text or HTML
atomic_write    replaces an output file atomically
hashing         computes the SHA-256 of a file
resources       reads the data files and templates that are distributed with the package
parallel        runs independent refits in worker processes
timers          runs repeating timers, whose threads are suspended during a fork
json_compat     imports `dumps` and `loads` from `json`, or else from `json_fallback`
json_fallback   implements `dumps` and `loads` for a Python without the `json` module
named_tuple     `typing.NamedTuple`, with a faster class creation
version         defines `__version__`
"""
