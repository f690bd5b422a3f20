data { int y_rows; vector[y_rows] y; vector[y_rows] sigma; }
parameters { real mu; real<lower=0> tau; vector[y_rows] theta; }
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  theta ~ normal(mu, tau);
  y ~ normal(theta, sigma);
}
