data {
  int J;
  int log_radon_rows;
  array[log_radon_rows] int county_idx;
  vector[log_radon_rows] floor_measure, log_radon;
}
transformed data {
  array[log_radon_rows] int county = to_int(to_array_1d(to_vector(county_idx) + 1));
}
parameters {
  real<lower=0> sigma_y, sigma_alpha, sigma_beta;
  real mu_alpha, mu_beta;
  vector[J] alpha, beta;
}
model {
  [sigma_y, sigma_alpha, sigma_beta] ~ std_normal();
  [mu_alpha, mu_beta] ~ normal(0, 10);
  alpha ~ normal(mu_alpha, sigma_alpha);
  beta ~ normal(mu_beta, sigma_beta);
  log_radon ~ normal(fma(beta[county], floor_measure, alpha[county]), sigma_y);
}
