"""Coefficient tables as libraries write them and as people type them."""

import pytest
from helpers import get_error_message

import purelr
from purelr.model.coefficient_parsing import parse_coefficients
from purelr.serialization.coefficient_reader import read_coefficient_file


@pytest.mark.parametrize(
    "text",
    [
        "term,estimate\nintercept,-1.5\nage,0.25\n",
        "Intercept,-1.5\nage,0.25\n",
        "Intercept,–1.5\nage,0.25\n",
        '"","Estimate","Std. Error"\n"(Intercept)",-1.5,0.1\n"age",0.25,0.1\n',
        ",0\nconst,-1.5\nage,0.25\n",
        "y\tCoef.\tP>|z|\nage\t.25\t0.000\n_cons\t-1.5\t0.001\n",
        "Variable;B;OR (95% CI)\nConstant;−1,5;\nage;0,25;1,28 (1,1–1,5)\n",
        "Table 2\n\nterm,log odds,p\nage,0.25,<0.001\nINTERCEPT,– 1.5,<0.001\n",
        '"Estimate" "Std. Error"\n"(Intercept)" -1.5 0.1\n"age" 0.25 0.1\n',
        "term\tb\nintercept\t-1,5000\nage\t0,250\n",
        "term,log(OR)\nintercept,-1.5\nage,0.25\n",
        "term,Coefficient (log odds ratio)\nintercept,-1.5\nage,0.25\n",
        '\ufeff {"intercept": -1.5, "coefficients": {"age": 0.25}}',
    ],
)
def test_read_coefficient_file_gives_named_estimates(write_file, text):
    source = parse_coefficients(read_coefficient_file(write_file(text)))
    assert (source.intercepts, source.term_names, source.rows) == ([-1.5], ["age"], [[0.25]])


@pytest.mark.parametrize(
    "header",
    ["OR", "Odds Ratio", "odds_ratio", "OddsRatio", "aOR", "Adj. O.R.", "Exp(B)", "exp(coef)"],
)
def test_read_coefficient_file_with_odds_ratios_raises(write_file, header):
    with pytest.raises(purelr.InputError, match="odds ratios, not coefficients"):
        read_coefficient_file(write_file(f"term,{header}\nintercept,0.2\nage,1.28\n"))


@pytest.mark.parametrize(
    "text, expected",
    [
        ("term,SE,estimate\nintercept,0.1,1\n", "must have the estimates"),
        ("term,b\nintercept,1\nage,2\nage,3\n", '"age" is repeated'),
        ("term,b\nintercept,1\nage,ref\n", 'line 3, column "b": "ref" is not a number'),
        ("term,b\nintercept,1\nconst,2\n", "more than one intercept"),
        ("term,b\nage,2\nsex,1\n", "--no-intercept"),
        ("se,b,term\n0.1,1,intercept\n", 'expected a term name, got "0.1"'),
        ("age,-0.5*\nbmi,2\nconst,1\n", '"-0.5*" is not a number'),
        ("age,-0.5 (0.1)\nbmi,2\nconst,1\n", '"-0.5 (0.1)" is not a number'),
        ("term,b,\nage,0.5,***\nbmi,0.2,*\nconst,1.5,\n", 'the row "age" has an estimate'),
        ("term,b\nintercept,-1,5\nage,0,25\n", '"-1,5" may be one estimate'),
        ("intercept,-1,5,0,1\nage,0,25,0,1\n", '"-1,5" may be one estimate'),
        ('"OR" "low"\n"(Intercept)" 0.2 0.1\n"age" 1.3 1.1\n', "odds ratios"),
        ("term\tb\nintercept\t-1,234\nage\t1,025\n", "append a 0"),
        ("term,b\n", "no coefficients"),
        ("1.5\n2.5\n", "terms and their estimates"),
    ],
)
def test_import_of_invalid_table_names_cause(write_file, tmp_path, text, expected):
    assert expected in get_error_message("import", write_file(text), "--out", tmp_path / "m.json")
