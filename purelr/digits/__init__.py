"""Classification of 32×32 bitmaps of handwritten digits, for the `purelr digits` command.

It reproduces the tutorial that docs/reference/digits.md cites. Read `gradient_ascent.py` first.

    gradient_ascent    the tutorial's training method, and its faulty decision rule
    training           the L2-penalized optimum, for two or more classes
    dataset            the bundled images, and directories of bitmap files
"""
