data { int r_rows, r_columns; array[r_rows, r_columns] int r; }
parameters { vector[r_rows] alpha; vector[r_columns] theta; real<lower=0> beta; }
model {
  vector[r_columns] ability = beta * theta;
  alpha ~ normal(0, 100);
  theta ~ std_normal();
  beta ~ normal(0, 100);
  for (question in 1:r_rows) r[question] ~ bernoulli_logit(ability - alpha[question]);
}
