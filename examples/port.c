/* A port in C. docs/reference/ports.md specifies the protocol.
 *
 *     cc -O2 -o port port.c -lm && purelr check --strict -- ./port
 *
 * For single precision, add -DFLOAT32. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tgmath.h>

#ifdef FLOAT32
typedef float real;
#define PRECISION_TOKEN " float32"
#else
typedef double real;
#define PRECISION_TOKEN ""
#endif

/* The current request. */
static int m;       /* rows */
static int n;       /* columns */
static int K;       /* scores per row: 1 for two classes, and the class count for softmax */
static real l2;
static real alpha;  /* the learning rate of descend */
static int steps;   /* the iteration count of descend */
static real *theta; /* K blocks, each of an intercept and n coefficients */
static real *rows;  /* m rows, each of a label, a weight and n features */

static real *get_row(int i) { return rows + (size_t)i * (n + 2); }
static int get_label(int i) { return (int)get_row(i)[0]; }
static real get_weight(int i) { return get_row(i)[1]; }

/* Returns entry (i, j) of the design matrix, whose column 0 is the intercept's column of ones. */
static real get_feature(int i, int j) { return j == 0 ? 1 : get_row(i)[j + 1]; }

static real compute_class_score(int i, int k) {
    real z = 0;
    for (int j = 0; j <= n; j++) z += theta[k * (n + 1) + j] * get_feature(i, j);
    return z;
}

static real compute_score(int i) { return compute_class_score(i, 0); }

static real sigmoid(real z) {
    real exponential = exp(-fabs(z)); /* This cannot overflow. */
    return (z >= 0 ? 1 : exponential) / (1 + exponential);
}

static real softplus(real z) { return (z > 0 ? z : 0) + log1p(exp(-fabs(z))); }

/* Stores the K probabilities of row i in p, and returns the row's loss. */
static real compute_softmax(int i, real *p) {
    int argmax = 0;
    for (int k = 0; k < K; k++) {
        p[k] = compute_class_score(i, k);
        if (p[k] > p[argmax]) argmax = k;
    }
    real max_score = p[argmax];
    real label_score = p[get_label(i)];

    real other_sum = 0; /* of every term except the largest, which is 1 */
    for (int k = 0; k < K; k++) {
        p[k] = exp(p[k] - max_score);
        if (k != argmax) other_sum += p[k];
    }
    for (int k = 0; k < K; k++) p[k] /= 1 + other_sum;
    return max_score - label_score + log1p(other_sum);
}

/* Stores the derivatives of row i's loss by its K scores in residuals, and returns the loss. */
static real compute_loss(int i, real *residuals) {
    int y = get_label(i);
    if (K == 1) {
        real negative_margin = y ? -compute_score(i) : compute_score(i);
        residuals[0] = y ? -sigmoid(negative_margin) : sigmoid(negative_margin);
        return softplus(negative_margin);
    }
    real loss = compute_softmax(i, residuals);
    real other_sum = 0;
    for (int k = 0; k < K; k++) {
        if (k != y) other_sum += residuals[k];
    }
    residuals[y] = -other_sum; /* p - 1, without cancellation */
    return loss;
}

static real sum_weights(void) {
    real total = 0;
    for (int i = 0; i < m; i++) total += get_weight(i);
    return total;
}

/* Stores the gradient of the objective in gradient, and returns the cost. */
static real compute_objective(real *gradient) {
    real squared_norm = 0;
    for (int j = 0; j < K * (n + 1); j++) {
        int is_intercept = j % (n + 1) == 0;
        real penalized = is_intercept ? 0 : theta[j];
        gradient[j] = l2 * penalized;
        squared_norm += penalized * penalized;
    }

    real total_weight = sum_weights();
    real total_loss = 0;
    real residuals[K];
    for (int i = 0; i < m; i++) {
        total_loss += get_weight(i) * compute_loss(i, residuals);
        for (int k = 0; k < K; k++) {
            real weighted_residual = get_weight(i) / total_weight * residuals[k];
            for (int j = 0; j <= n; j++) {
                gradient[k * (n + 1) + j] += weighted_residual * get_feature(i, j);
            }
        }
    }
    return total_loss / total_weight + l2 / 2 * squared_norm;
}

static void print_values(const real *values, int count) {
    for (int j = 0; j < count; j++) printf("%.17g ", values[j]);
}

static void print_hessian(void) {
    int size = n + 1;
    real *hessian = calloc((size_t)size * size, sizeof(real));
    for (int j = 1; j < size; j++) hessian[j * size + j] = l2;

    real total_weight = sum_weights();
    for (int i = 0; i < m; i++) {
        real z = compute_score(i);
        real curvature = get_weight(i) / total_weight * sigmoid(z) * sigmoid(-z);
        for (int j = 0; j < size; j++) {
            for (int k = 0; k < size; k++) {
                hessian[j * size + k] += curvature * get_feature(i, j) * get_feature(i, k);
            }
        }
    }
    print_values(hessian, size * size);
    free(hessian);
}

/* Reads the next field. On a large table, scanf("%lf") would take most of the time. */
static real read_number(void) {
    char text[64];
    size_t length = 0;
    int character = getchar();
    while (character == ' ') character = getchar();
    while (character > ' ' && length < sizeof text - 1) {
        text[length++] = (char)character;
        character = getchar();
    }
    if (length == 0) exit(1);
    text[length] = '\0';
    return (real)strtod(text, NULL);
}

/* Reads the fields that follow the operation op. The caller must free theta and rows. */
static void read_request(const char *op) {
    m = (int)read_number();
    n = (int)read_number();
    l2 = read_number();
    alpha = read_number();
    steps = (int)read_number();
    int is_softmax = strncmp(op, "softmax_", strlen("softmax_")) == 0;
    K = is_softmax ? (int)read_number() : 1;

    theta = malloc((size_t)K * (n + 1) * sizeof(real));
    for (int j = 0; j < K * (n + 1); j++) theta[j] = read_number();
    rows = malloc((size_t)m * (n + 2) * sizeof(real));
    for (int j = 0; j < m * (n + 2); j++) rows[j] = read_number();
}

/* Prints the result of the operation op for the current request. */
static void print_reply(const char *op) {
    int parameter_count = K * (n + 1);
    real *gradient = malloc(parameter_count * sizeof(real));

    if (strcmp(op, "predict") == 0) {
        for (int i = 0; i < m; i++) printf("%.17g ", sigmoid(compute_score(i)));
    } else if (strcmp(op, "softmax_predict") == 0) {
        real probabilities[K];
        for (int i = 0; i < m; i++) {
            compute_softmax(i, probabilities);
            print_values(probabilities, K);
        }
    } else if (strcmp(op, "classify") == 0) {
        for (int i = 0; i < m; i++) printf("%d ", compute_score(i) > 0);
    } else if (strcmp(op, "cost") == 0 || strcmp(op, "softmax_cost") == 0) {
        printf("%.17g", compute_objective(gradient));
    } else if (strcmp(op, "gradient") == 0 || strcmp(op, "softmax_gradient") == 0) {
        compute_objective(gradient);
        print_values(gradient, parameter_count);
    } else if (strcmp(op, "hessian") == 0) {
        print_hessian();
    } else if (strcmp(op, "descend") == 0) {
        for (int step = 0; step < steps; step++) {
            compute_objective(gradient);
            for (int j = 0; j < parameter_count; j++) theta[j] -= alpha * gradient[j];
        }
        print_values(theta, parameter_count);
    }
    free(gradient);
}

int main(void) {
    char op[32];
    while (scanf("%31s", op) == 1) {
        if (strcmp(op, "hello") == 0) {
            printf("predict classify cost gradient hessian descend "
                   "softmax_predict softmax_cost softmax_gradient l2 weights" PRECISION_TOKEN);
        } else {
            read_request(op);
            print_reply(op);
            free(theta);
            free(rows);
        }
        printf("\n");
        fflush(stdout);
    }
    return 0;
}
