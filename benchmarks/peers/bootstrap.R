# Arguments: a table of outcome and score, the draws, the repeats.
# Prints the CPU seconds and the interval of pROC's quickest repeat.
suppressMessages(library(pROC))
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1], header = FALSE)
set.seed(0)
runs <- replicate(as.integer(arguments[3]), {
  took <- system.time(limits <- ci.auc(
    roc(d$V1, d$V2, levels = 0:1, direction = "<"),
    method = "bootstrap", boot.n = as.integer(arguments[2]), progress = "none"))
  c(took[[1]] + took[[2]], limits[[1]], limits[[3]])
})
cat(runs[, which.min(runs[1, ])])
