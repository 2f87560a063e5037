need("survival")
rows <- fread(file.path(folder, "rows.csv"))
run <- function() survdiff(Surv(time, event == 1) ~ group, rows)$chisq
