data { int n_groups, n_scenarios, y_rows; array[y_rows] int group_id, scenario_id; vector[y_rows] y; }
transformed data {
  array[y_rows] int group = to_int(to_array_1d(to_vector(group_id) + 1));
  array[y_rows] int scenario = to_int(to_array_1d(to_vector(scenario_id) + 1));
}
parameters {
  real mu_a, mu_b;
  real<lower=0, upper=100> sigma_a, sigma_b, sigma_y;
  vector[n_groups] a;
  vector[n_scenarios] b;
}
model {
  [mu_a, mu_b] ~ std_normal();
  a ~ normal(10 * mu_a, sigma_a);
  b ~ normal(10 * mu_b, sigma_b);
  y ~ normal(a[group] + b[scenario], sigma_y);
}
