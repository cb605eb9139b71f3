// A port in JavaScript. docs/reference/ports.md specifies the protocol.
//
//     purelr check --strict -- node port.js
//
// theta is [b, ...beta]. For softmax, thetas has one such array for each class. Each row has its
// label y, its weight divided by the total, and its features x, which start with a 1.
const readline = require("node:readline");

const sum = (values) => values.reduce((total, value) => total + value, 0);
const sumExcept = (values, excludedIndex) => sum(values.filter((_, k) => k !== excludedIndex));
const sigmoid = (z) => (z >= 0 ? 1 / (1 + Math.exp(-z)) : Math.exp(z) / (1 + Math.exp(z)));
const softplus = (z) => Math.max(z, 0) + Math.log1p(Math.exp(-Math.abs(z)));

function computeScore(theta, row) {
  return sum(row.x.map((x, j) => x * theta[j]));
}

// Returns the weighted mean of getValue(row, i) over the rows.
function computeMean(rows, getValue) {
  return sum(rows.map((row, i) => row.weight * getValue(row, i)));
}

function computePenalty(theta, l2) {
  const beta = theta.slice(1);
  return (l2 / 2) * sum(beta.map((coefficient) => coefficient * coefficient));
}

// Returns the gradient for one theta, from the derivative of each row's loss by its score.
function accumulateGradient(theta, rows, l2, residuals) {
  return theta.map((value, j) => {
    const penaltyDerivative = j === 0 ? 0 : l2 * value;
    return computeMean(rows, (row, i) => residuals[i] * row.x[j]) + penaltyDerivative;
  });
}

// Returns one row's probabilities and loss.
function computeSoftmax(thetas, row) {
  const z = thetas.map((theta) => computeScore(theta, row));
  const maxScore = Math.max(...z);
  const exponentials = z.map((score) => Math.exp(score - maxScore));
  const otherSum = sumExcept(exponentials, z.indexOf(maxScore)); // The excluded term is 1.
  return {
    probabilities: exponentials.map((exponential) => exponential / (1 + otherSum)),
    loss: maxScore - z[row.y] + Math.log1p(otherSum),
  };
}

// Each operation takes a request, and returns an array of numbers.
const operations = {
  predict({ theta, rows }) {
    return rows.map((row) => sigmoid(computeScore(theta, row)));
  },

  classify({ theta, rows }) {
    return rows.map((row) => (computeScore(theta, row) > 0 ? 1 : 0));
  },

  cost({ theta, rows, l2 }) {
    const meanLoss = computeMean(rows, (row) => {
      const z = computeScore(theta, row);
      return softplus(row.y === 1 ? -z : z);
    });
    return [meanLoss + computePenalty(theta, l2)];
  },

  gradient({ theta, rows, l2 }) {
    const residuals = rows.map((row) => {
      const z = computeScore(theta, row);
      return row.y === 1 ? -sigmoid(-z) : sigmoid(z); // p − y, without cancellation
    });
    return accumulateGradient(theta, rows, l2, residuals);
  },

  hessian({ theta, rows, l2 }) {
    const curvatures = rows.map((row) => {
      const z = computeScore(theta, row);
      return sigmoid(z) * sigmoid(-z);
    });
    function computeEntry(j, k) {
      const penaltyCurvature = j === k && j !== 0 ? l2 : 0;
      return computeMean(rows, (row, i) => curvatures[i] * row.x[j] * row.x[k]) + penaltyCurvature;
    }
    return theta.flatMap((_, j) => theta.map((_, k) => computeEntry(j, k)));
  },

  descend({ theta, rows, l2, alpha, steps }) {
    for (let step = 0; step < steps; step++) {
      const gradient = operations.gradient({ theta, rows, l2 });
      theta = theta.map((value, j) => value - alpha * gradient[j]);
    }
    return theta;
  },

  softmax_predict({ thetas, rows }) {
    return rows.flatMap((row) => computeSoftmax(thetas, row).probabilities);
  },

  softmax_cost({ thetas, rows, l2 }) {
    const meanLoss = computeMean(rows, (row) => computeSoftmax(thetas, row).loss);
    return [meanLoss + sum(thetas.map((theta) => computePenalty(theta, l2)))];
  },

  softmax_gradient({ thetas, rows, l2 }) {
    const p = rows.map((row) => computeSoftmax(thetas, row).probabilities);
    return thetas.flatMap((theta, k) => {
      // For a row's actual class this is p − 1, without cancellation.
      const residuals = rows.map((row, i) => (row.y === k ? -sumExcept(p[i], k) : p[i][k]));
      return accumulateGradient(theta, rows, l2, residuals);
    });
  },
};

// Returns the request in fields, which are the tokens that follow the operation op.
function parseRequest(op, fields) {
  let offset = 0;
  function readNumbers(count) {
    const numbers = fields.slice(offset, offset + count).map(Number);
    offset += count;
    return numbers;
  }

  const [m, n, l2, alpha, steps] = readNumbers(5);
  const scoreCount = op.startsWith("softmax_") ? readNumbers(1)[0] : 1;
  const thetas = Array.from({ length: scoreCount }, () => readNumbers(n + 1));
  const records = Array.from({ length: m }, () => readNumbers(n + 2));
  const totalWeight = sum(records.map(([, w]) => w));
  const rows = records.map(([y, w, ...x]) => ({ y, weight: w / totalWeight, x: [1, ...x] }));
  return { theta: thetas[0], thetas, rows, l2, alpha, steps };
}

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const [op, ...fields] = line.split(" ");
  if (op === "hello") {
    console.log(...Object.keys(operations), "l2 weights");
  } else {
    console.log(operations[op](parseRequest(op, fields)).join(" "));
  }
});
