data { int N; int D; int H; int P; matrix[N, D] X; vector[N] y; }
transformed data { matrix[N, D + 1] X1 = append_col(X, ones_vector(N)); }
parameters { matrix[D + 1, H] first; vector[H + 1] last; real<lower=0> noise_sd; }
model {
  to_vector(first) ~ std_normal();
  last ~ std_normal();
  noise_sd ~ std_normal();
  y ~ normal_id_glm(tanh(X1 * first), last[H + 1], last[1:H], noise_sd);
}
generated quantities { vector[P] outputs = tanh(X1[1:P] * first) * last[1:H] + last[H + 1]; }
