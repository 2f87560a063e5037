need("cmprsk")
rows <- fread(file.path(folder, "rows.csv"))
run <- function() cuminc(rows$time, rows$event, rows$group)$Tests[, "stat"]
