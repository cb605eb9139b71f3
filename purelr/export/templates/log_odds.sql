  SELECT data.*, CASE
    WHEN EXISTS (  -- Reject non-numeric text. SQLite would cast '' to 0, and '1,5' to 1.
      SELECT 1 WHERE data."age" IS NULL  -- @non_numeric
    ) THEN NULL
    WHEN CAST(data."age" AS double precision) <= 0 THEN NULL  -- @guards
    ELSE CAST(0 AS double precision)
      + 0.5 * ln(CAST(data."age" AS double precision))  -- @summands
  END AS purelr_z  -- @name
  FROM data, (SELECT 1 AS purelr_z) AS added WHERE 1 IN (purelr_z)  -- @source
  ORDER BY row_number() OVER ()  -- DuckDB would otherwise reorder the rows of a large table.
