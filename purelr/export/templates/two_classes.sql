-- The template of a query. `render_template` replaces the sample model.  -- @header

WITH scored AS MATERIALIZED (
  SELECT 0.5 AS purelr_z  -- @log_odds
)
SELECT *,
  CASE
    WHEN NOT abs(purelr_z) < 1e300 THEN NULL
    WHEN purelr_z > 0.0 THEN 'yes' WHEN purelr_z <= 0.0 THEN 'no'  -- @prediction_cases
  END AS prediction,
  CASE  -- PostgreSQL's exp raises an error beyond these bounds.
    WHEN abs(purelr_z) <= 700 THEN 1 / (1 + exp(-purelr_z))
    WHEN abs(purelr_z) < 1e300 THEN CAST(purelr_z > 0 AS integer)
  END AS probability
FROM scored;
