"""Readers that convert files and Python objects to a `Table` of raw cells.

Start with `table`, which defines the interface, and then read `factory`, which selects a reader.
The `preprocessing` package converts a `Table` to a design matrix.

table              `Table`, the base class of the readers, and `Batch`, a group of rows
factory            `open_table`, which selects the reader for a path or a Python object
text_file          decompresses and decodes a file or standard input
csv_sniffer        detects the delimiter, the header and the title lines of a delimited file
csv_reader         reads delimited files, and escapes cells for CSV output
libsvm_reader      reads sparse files in the LIBSVM format
array_like         extracts columns from lists, dicts, arrays and data frames by duck typing
in_memory_reader   reads Python objects
normalization      normalizes names and labels for comparison and sorting
number_parsing     parses numbers and missing values, and infers the decimal separator
"""
