need("survival")
rows <- fread(file.path(folder, "rows.csv"))
run <- function() {
  found <- summary(survfit(Surv(time, event > 0) ~ 1, rows), times = c(365, 1826))
  c(found$surv, found$std.err)
}
