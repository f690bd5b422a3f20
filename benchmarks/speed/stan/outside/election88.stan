data {
  int n_age, n_edu, n_age_edu, n_state, n_region_full, y_rows;
  vector[y_rows] black, female, v_prev_full;
  array[y_rows] int age, edu, age_edu, state, region_full, y;
}
transformed data {
  matrix[y_rows, 5] X = [ones_row_vector(y_rows), black', female', v_prev_full', (female .* black)']';
  array[y_rows] int in_a = to_int(to_array_1d(to_vector(age) + 1));
  array[y_rows] int in_b = to_int(to_array_1d(to_vector(edu) + 1));
  array[y_rows] int in_c = to_int(to_array_1d(to_vector(age_edu) + 1));
  array[y_rows] int in_d = to_int(to_array_1d(to_vector(state) + 1));
  array[y_rows] int in_e = to_int(to_array_1d(to_vector(region_full) + 1));
}
parameters {
  vector[5] beta;
  real<lower=0, upper=100> sigma_a, sigma_b, sigma_c, sigma_d, sigma_e;
  vector[n_age] a;
  vector[n_edu] b;
  vector[n_age_edu] c;
  vector[n_state] d;
  vector[n_region_full] e;
}
model {
  beta ~ normal(0, 100);
  a ~ normal(0, sigma_a);
  b ~ normal(0, sigma_b);
  c ~ normal(0, sigma_c);
  d ~ normal(0, sigma_d);
  e ~ normal(0, sigma_e);
  y ~ bernoulli_logit_glm(X, a[in_a] + b[in_b] + c[in_c] + d[in_d] + e[in_e], beta);
}
