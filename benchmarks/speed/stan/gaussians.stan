data { int N; vector[N] y; }
parameters { ordered[2] mean; vector<lower=0>[2] sd; simplex[2] weights; }
model {
  mean ~ normal(0, 2);
  sd ~ normal(0, 2);
  weights ~ dirichlet([5, 5]);
  for (n in 1:N)
    target += log_mix(weights[1], normal_lpdf(y[n] | mean[1], sd[1]), normal_lpdf(y[n] | mean[2], sd[2]));
}
