# Fits the problem in the folder given as argument, and writes the seconds, chosen alpha and models there.
suppressMessages(library(glmnet))
setwd(commandArgs(trailingOnly = TRUE))
read <- function(name) readBin(name, "double", file.size(name) / 8)

y <- read("y")
X <- if (file.exists("indptr")) {
  p <- read("indptr")
  Matrix::sparseMatrix(read("indices"), p = p, x = read("X"), dims = c(length(y), length(p) - 1), index1 = FALSE)
} else {
  matrix(read("X"), length(y))
}
control <- list(thresh = read("tol"), maxit = 1e8)
if ("control" %in% names(formals(glmnet))) control <- list(control = control)
options <- c(list(quote(X), quote(y), alpha = read("l1_ratio"), lambda = read("alphas"), standardize = FALSE), control)
cross_validated <- file.exists("folds")
if (cross_validated) options$foldid <- read("folds")

# The first calls load code, so repeat quick fits and keep the best.
invisible(glmnet(X[, 1:2], y, nlambda = 3))
seconds <- c()
while (sum(seconds) < (if (length(seconds) < 2) 3 else 0.3) && length(seconds) < 50) {
  started <- Sys.time()
  model <- do.call(if (cross_validated) "cv.glmnet" else "glmnet", options)
  seconds <- c(seconds, as.double(Sys.time() - started, units = "secs"))
}
chosen <- if (cross_validated) model$lambda.min else NaN
models <- if (cross_validated) coef(model, s = chosen) else coef(model)
writeBin(c(min(seconds), chosen, as.vector(as.matrix(models))), "answer")
