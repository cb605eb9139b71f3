# Converts a LIBLINEAR logistic regression to a coefficient file for `purelr import` and `verify`.
#
#     awk -f from_liblinear.awk MODEL [TRAINING_DATA] > coefficients.json
#
# With TRAINING_DATA, the file also has the checksum.

function exit_with_error(message) {
    print "from_liblinear.awk: " message > "/dev/stderr"
    has_failed = 1
    exit 2
}

# Returns log(1 + exp(x)) without overflow.
function softplus(x) {
    return x > 0 ? x + log(1 + exp(-x)) : log(1 + exp(x))
}

# LIBLINEAR appends a feature with the constant value `bias`, unless that is negative.
function compute_intercept() {
    return bias < 0 ? 0 : bias * weights[feature_count + 1]
}

FNR == 1 { file_count++ }

# The model file: a header, the line "w", and then one weight on each line.
file_count == 1 && is_after_header { weights[++weight_count] = $1 + 0; next }
file_count == 1 {
    if ($1 == "solver_type" && $2 !~ /^(L2R_LR|L1R_LR|L2R_LR_DUAL)$/)
        exit_with_error("the solver " $2 " is not logistic regression. Train with -s 0, 6 or 7.")
    if ($1 == "nr_class" && $2 != 2)
        exit_with_error("expected 2 classes, got " $2 ". One-vs-rest is not softmax regression.")
    if ($1 == "label") { positive_label = $2; negative_label = $3 }
    if ($1 == "nr_feature") feature_count = $2 + 0
    if ($1 == "bias") bias = $2 + 0
    if ($1 == "w") is_after_header = 1
    next
}

# The training data: LABEL INDEX:VALUE ...
NF > 0 {
    z = compute_intercept()
    for (i = 2; i <= NF; i++) {
        split($i, entry, ":")
        if (entry[1] + 0 <= feature_count) z += weights[entry[1] + 0] * entry[2]
    }
    total_loss += softplus($1 + 0 == positive_label + 0 ? -z : z)
    row_count++
}

END {
    if (has_failed) exit 2
    if (positive_label == "" || weight_count != feature_count + (bias >= 0))
        exit_with_error("the first file is not a complete LIBLINEAR model.")
    printf "{\"classes\": [%d, %d], ", negative_label, positive_label
    if (row_count) printf "\"rows\": %d, \"log_loss\": %.17g, ", row_count, total_loss / row_count
    printf "\"intercept\": %.17g, \"coefficients\": {", compute_intercept()
    for (j = 1; j <= feature_count; j++) printf "%s\"%d\": %.17g", (j > 1 ? ", " : ""), j, weights[j]
    print "}}"
}
