data { int N; int D; matrix[N, D] X; array[N] int y; }
parameters { unit_vector[D] w; }
model {
  vector[N] side = X * w;
  for (n in 1:N) target += bernoulli_lpmf(y[n] | side[n] > 0 ? 0.9 : 0.1);
}
