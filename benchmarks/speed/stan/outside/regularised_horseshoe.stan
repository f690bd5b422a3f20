data {
  int x_rows, x_columns;
  matrix[x_rows, x_columns] x;
  array[x_rows] int y;
  real scale_icept, scale_global, nu_global, nu_local, slab_scale, slab_df;
}
parameters {
  real beta0;
  real<lower=0> tau, caux;
  vector[x_columns] z;
  vector<lower=0>[x_columns] lambda;
}
transformed parameters {
  vector[x_columns] beta = z .* inv_sqrt(inv_square(tau * lambda) + inv(square(slab_scale) * caux));
}
model {
  beta0 ~ normal(0, scale_icept);
  tau ~ student_t(nu_global, 0, 2 * scale_global);
  caux ~ inv_gamma(slab_df / 2, slab_df / 2);
  z ~ std_normal();
  lambda ~ student_t(nu_local, 0, 1);
  y ~ bernoulli_logit_glm(x, beta0, beta);
}
