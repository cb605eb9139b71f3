"""Score a CSV file on Spark with an exported Python module.

Usage: spark-submit score_spark.py SCORER.py INPUT.csv OUTPUT_DIRECTORY
"""

import importlib
import sys
from pathlib import Path

from pyspark.sql import SparkSession, functions


def add_probability(frame, scorer_path):
    """Return `frame` with the column "probability", which is null for an invalid row.

    `scorer_path` is the file from `purelr export`. With more than two classes, the column is an
    array in the order of that module's CLASSES.
    """
    frame.sparkSession.sparkContext.addPyFile(str(scorer_path))  # The executors need only this.
    scorer = importlib.import_module(Path(scorer_path).stem)

    @functions.udf("array<double>" if len(scorer.CLASSES) > 2 else "double")
    def predict_proba(row):
        try:
            return scorer.predict_proba(row.asDict())
        except ValueError:
            return None

    cells = []
    for name, sql_type in frame.dtypes:
        cell = frame["`" + name.replace("`", "``") + "`"]
        if sql_type == "float":  # A direct cast would turn 6.1 into 6.0999999.
            cell = cell.cast("string").cast("double")
        cells.append(cell.alias(name))
    return frame.withColumn("probability", predict_proba(functions.struct(cells)))


if __name__ == "__main__":
    scorer_path, input_path, output_directory = sys.argv[1:]
    spark = SparkSession.builder.getOrCreate()
    # Without inferSchema every column is text, so the module parses the cells as purelr does.
    frame = spark.read.csv(input_path, header=True, escape='"')
    add_probability(frame, scorer_path).write.parquet(output_directory)
