"""R-style model formulas, such as `y ~ a*b + log(x)`.

Read `expressions.py` first.

expressions.py  The syntax tree: parsing, formatting, and evaluation on numeric columns.
expansion.py    Expansion of the right-hand side into effects, offsets and an intercept.

`preprocessing/contrasts.py` then turns the effects into columns of the design matrix.
"""
