data { int y_rows; row_vector[y_rows] y; }
parameters { simplex[2] theta1; simplex[2] theta2; positive_ordered[2] mu; }
model {
  matrix[2, y_rows] log_emission = -0.5 * square(append_row(y - mu[1], y - mu[2]));
  mu ~ normal([3, 10], 1);
  target += hmm_marginal(log_emission, append_row(theta1', theta2'), [0.5, 0.5]');
}
