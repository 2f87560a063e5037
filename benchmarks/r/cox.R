need("survival")
rows <- fread(file.path(folder, "rows.csv"))
run <- function() {
  fit <- coxph(Surv(time, event) ~ ., data = rows)
  c(coef(fit), sqrt(diag(fit$var)))
}
