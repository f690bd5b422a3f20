data { int N; int D; array[N] vector[D] X; vector[N] y; }
parameters { real<lower=0> amplitude; real<lower=0> lengthscale; real<lower=0> noise_sd; }
model {
  matrix[N, N] K = add_diag(gp_exp_quad_cov(X, amplitude, lengthscale), square(noise_sd));
  amplitude ~ normal(0, 2);
  lengthscale ~ lognormal(0, 0.5);
  noise_sd ~ normal(0, 1);
  y ~ multi_normal_cholesky(zeros_vector(N), cholesky_decompose(K));
}
