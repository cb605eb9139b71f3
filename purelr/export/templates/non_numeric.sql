      WITH cells(cell) AS (VALUES
        ('1,5')  -- @cells
      ), normalized(cell, digits) AS MATERIALIZED (
        SELECT lower(trim(cell, ' ')), '0123456789' FROM cells  -- @normalized
      )
      SELECT 1 FROM normalized WHERE CASE
        WHEN substr(cell, 2, 1) IN ('+', '-') OR cell LIKE '%..%' THEN TRUE  -- doubled sign or point
        WHEN trim(ltrim(cell, '+-'), digits) IN ('', '.') THEN ltrim(cell, '+-.') = ''  -- no digit
        -- Any other number must have an exponent, with digits before and after the 'e'.
        WHEN rtrim(ltrim(ltrim(ltrim(ltrim(cell, '+-'), digits), '.'), digits), digits)
          NOT IN ('e', 'e+', 'e-') THEN TRUE
        WHEN ltrim(cell, '+-.') LIKE 'e%' OR rtrim(cell, '+-') LIKE '%e' THEN TRUE
        ELSE (abs(CAST(cell AS double precision)) < 1e308) IS NOT TRUE
      END
