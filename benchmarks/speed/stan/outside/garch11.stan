data { int y_rows; vector[y_rows] y; real sigma1; }
parameters {
  real mu;
  real<lower=0> alpha0;
  real<lower=0, upper=1> alpha1;
  real<lower=0, upper=1 - alpha1> beta1;
}
model {
  vector[y_rows] shock = alpha0 + alpha1 * square(y - mu);
  vector[y_rows] spread;
  spread[1] = square(sigma1);
  for (t in 2:y_rows) spread[t] = fma(beta1, spread[t - 1], shock[t - 1]);
  y ~ normal(mu, sqrt(spread));
}
