need("mice")
rows <- fread(file.path(folder, "rows.csv"), stringsAsFactors = TRUE, data.table = FALSE)
run <- function() {
  long <- complete(mice(rows, m = 5, maxit = 5, seed = 1, printFlag = FALSE), "long")
  labs <- long[startsWith(names(long), "lab_")]
  c(colMeans(labs), sapply(labs, sd))
}
