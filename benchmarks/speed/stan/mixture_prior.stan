data { int N; int D; matrix[N, D] X; vector[N] y; }
parameters { vector[D] w; }
model {
  for (d in 1:D) target += log_mix(0.5, normal_lpdf(w[d] | -1, 0.1), normal_lpdf(w[d] | 1, 0.1));
  y ~ normal_id_glm(X, 0, w, 1);
}
