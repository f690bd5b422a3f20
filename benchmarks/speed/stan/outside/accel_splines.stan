data {
  int Y_rows, Xs_columns, Zs_1_1_columns, Xs_sigma_columns, Zs_sigma_1_1_columns;
  vector[Y_rows] Y;
  matrix[Y_rows, Xs_columns] Xs;
  matrix[Y_rows, Zs_1_1_columns] Zs_1_1;
  matrix[Y_rows, Xs_sigma_columns] Xs_sigma;
  matrix[Y_rows, Zs_sigma_1_1_columns] Zs_sigma_1_1;
}
transformed data {
  matrix[Y_rows, Xs_columns + Zs_1_1_columns] for_mean = append_col(Xs, Zs_1_1);
  matrix[Y_rows, Xs_sigma_columns + Zs_sigma_1_1_columns] for_sd = append_col(Xs_sigma, Zs_sigma_1_1);
}
parameters {
  real Intercept, Intercept_sigma;
  real<lower=0> sds_1_1, sds_sigma_1_1;
  vector[Xs_columns] bs;
  vector[Zs_1_1_columns] zs_1_1;
  vector[Xs_sigma_columns] bs_sigma;
  vector[Zs_sigma_1_1_columns] zs_sigma_1_1;
}
model {
  vector[Y_rows] log_sd = Intercept_sigma + for_sd * append_row(bs_sigma, sds_sigma_1_1 * zs_sigma_1_1);
  Intercept ~ student_t(3, -13, 36);
  Intercept_sigma ~ student_t(3, 0, 10);
  [sds_1_1, sds_sigma_1_1] ~ student_t(3, 0, 36);
  zs_1_1 ~ std_normal();
  zs_sigma_1_1 ~ std_normal();
  Y ~ normal_id_glm(for_mean, Intercept, append_row(bs, sds_1_1 * zs_1_1), exp(log_sd));
}
