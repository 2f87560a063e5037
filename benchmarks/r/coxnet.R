need("glmnet", "survival", "Matrix")
input <- function(name, what) {
  path <- file.path(folder, name)
  readBin(path, what, file.size(path))
}
outcome <- fread(file.path(folder, "outcome.csv"))
y <- Surv(outcome$time, outcome$event)
penalties <- input("penalties", "double")
X <- sparseMatrix(
  i = input("indices", "integer"), p = input("indptr", "integer"), x = input("data", "double"),
  index1 = FALSE
)
if (nnzero(X) > length(X) / 2) X <- as.matrix(X)

run <- function() {
  fit <- glmnet(X, y, family = "cox", alpha = 0.9, lambda = penalties, cox.ties = "efron")
  as.matrix(fit$beta)
}
