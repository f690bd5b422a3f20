// Sampled in the QR coordinates of the centred inputs. The map is linear, so it needs no Jacobian.
data { int N; int D; matrix[N, D] X; vector[N] y; real prior_sd; }
transformed data {
  row_vector[D] centre = rep_row_vector(1.0 / N, N) * X;
  matrix[N, D] Q = qr_thin_Q(X - rep_matrix(centre, N)) * sqrt(N - 1);
  matrix[D, D] R_inverse = inverse(qr_thin_R(X - rep_matrix(centre, N)) / sqrt(N - 1));
}
parameters { vector[D] theta; real level; real<lower=0> noise_sd; }
transformed parameters {
  vector[D] w = R_inverse * theta;
  real intercept = level - centre * w;
}
model {
  w ~ normal(0, prior_sd);
  intercept ~ normal(0, 100);
  noise_sd ~ cauchy(0, 2.5);
  y ~ normal_id_glm(Q, level, theta, noise_sd);
}
