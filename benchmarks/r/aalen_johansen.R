need("survival")
rows <- fread(file.path(folder, "rows.csv"))
run <- function() {
  found <- summary(survfit(Surv(time, factor(event)) ~ 1, rows), times = c(365, 1826))
  c(found$pstate[, 2], found$std.err[, 2])
}
