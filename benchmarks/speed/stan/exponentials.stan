data { int N; vector[N] y; }
parameters { vector<lower=0>[2] rate; }
model {
  rate ~ gamma(2, 1);
  for (n in 1:N)
    target += log_mix(0.7, exponential_lpdf(y[n] | rate[1]), exponential_lpdf(y[n] | rate[2]));
}
