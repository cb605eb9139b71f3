"""Conversion of a `Table` of raw cells to a `Dataset` of numbers.

Fitting builds an `Encoder` from the training table. Every other command applies a model's encoder
to a new table. Read `pipeline.py` first: it calls the other modules in order.

pipeline.py           The entry points, for training data and for new data.
encoder.py            `Encoder`: the terms, levels and classes of a model.
dataset.py            `Dataset`: the design matrix, labels, weights and offsets.
column_roles.py       Assignment of columns to roles (label, weight, feature, ...) for a fit.
formula_roles.py      The part of that assignment that a formula specifies.
column_matching.py    Lookup of a fitted model's columns in a new table.
cell_parsing.py       Parsing of cells as numbers, categorical values or missing values.
levels.py             Grouping of equivalent cells into levels and classes.
data_checks.py        Detection of identifiers, dates, extra classes and non-data rows.
validation_errors.py  One error for all the problems in a table, with suggested options.
encoder_fitting.py    Construction of an `Encoder` from parsed cells.
contrasts.py          Treatment coding of a formula's effects, by R's rules.
fill_values.py        Computation and substitution of the values that replace missing ones.
imputation.py         Refitting of those fill values after a split.
design_matrix.py      Evaluation of an encoder's terms on parsed cells.

Throughout the package, `i` is a row index, and `j` is a column index or a term index.
"""
