data { int n_rows; vector[n_rows] x1, x2; array[n_rows] int N, n; }
transformed data { matrix[n_rows, 3] X = append_col(append_col(x1, x2), x1 .* x2); }
parameters { real alpha0, alpha1, alpha2, alpha12; real<lower=0> sigma; vector[n_rows] c; }
model {
  [alpha0, alpha1, alpha2, alpha12] ~ std_normal();
  sigma ~ cauchy(0, 1);
  c ~ normal(0, sigma);
  n ~ binomial_logit_glm(N, X, c + (alpha0 - mean(c)), [alpha1, alpha2, alpha12]');
}
