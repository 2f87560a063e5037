# The process in which one R contender is timed. Its script loads the input from `folder`,
# names its packages with need(), and defines run(), which returns the numbers to compare.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[2]
need <- function(...) for (package in c(...)) {
  if (!suppressWarnings(require(package, character.only = TRUE, quietly = TRUE))) quit(status = 3)
}
need("jsonlite", "data.table")
source(arguments[1])

seconds <- c()
while (length(seconds) < 5 && sum(seconds) < 15) {
  seconds <- c(seconds, sum(system.time(values <- run())[1:2]))
}
peak <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
result <- list(
  seconds = min(seconds),
  peak_mb = as.numeric(gsub("\\D", "", peak)) / 1024,
  values = I(as.numeric(values))
)
cat("\n", toJSON(result, auto_unbox = TRUE, digits = NA), "\n", sep = "")
