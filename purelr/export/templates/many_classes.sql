-- The template of a query. `render_template` replaces the sample model.  -- @header

WITH checked AS MATERIALIZED (
  SELECT 0.5 AS purelr_z0  -- @log_odds
), scored AS MATERIALIZED (
  SELECT *,
    1.5 AS purelr_z1  -- @other_log_odds
  FROM checked AS data
), with_largest AS MATERIALIZED (
  SELECT *, (
    WITH scores(z) AS (VALUES (scored.purelr_z0), (scored.purelr_z1))  -- @scores
    SELECT CASE WHEN max(abs(z)) < 1e300 THEN max(z) END FROM scores
  ) AS purelr_z_largest
  FROM scored ORDER BY row_number() OVER ()
), with_total AS MATERIALIZED (
  SELECT *, 0
    + exp(purelr_z0 - purelr_z_largest) + exp(purelr_z1 - purelr_z_largest)  -- @exponentials
    AS purelr_z_total
  FROM with_largest
)
SELECT *,
  CASE  -- A tie goes to the first class.
    WHEN purelr_z_total IS NULL THEN NULL
    WHEN purelr_z0 = purelr_z_largest THEN 'a' ELSE 'b'  -- @prediction_cases
  END AS prediction,
  exp(purelr_z0 - purelr_z_largest) / purelr_z_total AS "probability=a"  -- @probabilities
FROM with_total;
