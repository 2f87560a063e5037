need("survival")
rows <- fread(file.path(folder, "rows.csv"))
run <- function() {
  found <- concordance(Surv(time, event) ~ score, data = rows, reverse = TRUE)
  c(found$concordance, sqrt(found$var))
}
