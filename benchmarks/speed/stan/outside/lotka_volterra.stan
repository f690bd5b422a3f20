functions {
  vector slope(real t, vector z, vector theta) {
    return [z[1] * (theta[1] - theta[2] * z[2]), z[2] * (theta[4] * z[1] - theta[3])]';
  }
}
data { int ts_rows; array[ts_rows] real ts; vector[2] y_init; matrix[ts_rows, 2] y; }
parameters { vector<lower=0>[4] theta; vector<lower=0>[2] z_init; vector<lower=0>[2] sigma; }
model {
  array[ts_rows] vector[2] z = ode_rk45_tol(slope, z_init, 0, ts, 1e-5, 1e-3, 500, theta);
  theta ~ normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]);
  z_init ~ lognormal(log(10), 1);
  sigma ~ lognormal(-1, 1);
  y_init ~ lognormal(log(z_init), sigma);
  for (species in 1:2) y[:, species] ~ lognormal(log(z[:, species]), sigma[species]);
}
