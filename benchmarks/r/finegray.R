need("cmprsk")
rows <- fread(file.path(folder, "rows.csv"))
x <- as.matrix(rows[, !c("time", "event")])
run <- function() {
  fit <- crr(rows$time, rows$event, x)
  c(fit$coef, sqrt(diag(fit$var)))
}
