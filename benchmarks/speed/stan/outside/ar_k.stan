data { int y_rows; int lags_columns; matrix[y_rows, lags_columns] lags; vector[y_rows] y; }
parameters { real alpha; vector[lags_columns] beta; real<lower=0> sigma; }
model {
  alpha ~ normal(0, 10);
  beta ~ normal(0, 10);
  sigma ~ cauchy(0, 2.5);
  y ~ normal_id_glm(lags, alpha, beta, sigma);
}
