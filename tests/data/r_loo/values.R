# Called by make.py with the folder of inputs and the file to write.
library(loo)
arguments <- commandArgs(trailingOnly = TRUE)
read_draws <- function(name) {
  array(readBin(file.path(arguments[1], name), "double", 12000), c(250, 4, 12))
}

describe <- function(log_lik, r_eff) {
  fit <- suppressWarnings(loo(log_lik, r_eff = r_eff))
  list(
    elpd_i = fit$pointwise[, "elpd_loo"], p_i = fit$pointwise[, "p_loo"],
    mcse_i = fit$pointwise[, "mcse_elpd_loo"], pareto_k = fit$diagnostics$pareto_k,
    n_eff = fit$diagnostics$n_eff, r_eff = r_eff,
    elpd = fit$estimates["elpd_loo", "Estimate"], se = fit$estimates["elpd_loo", "SE"],
    p = fit$estimates["p_loo", "Estimate"], se_p = fit$estimates["p_loo", "SE"]
  )
}

score <- function(log_lik) {
  pointwise <- suppressWarnings(waic(log_lik))$pointwise
  list(
    independent = describe(log_lik, 1), auto = describe(log_lik, relative_eff(exp(log_lik))),
    waic = list(elpd_i = pointwise[, "elpd_waic"], p_i = pointwise[, "p_waic"])
  )
}

by_group <- function(log_lik) {
  simplify2array(lapply(1:4, function(group) rowSums(log_lik[, , seq(group, 12, 4)], dims = 2)))
}

models <- sapply(c("flat", "slope", "narrow"), function(name) {
  read_draws(paste0(name, "_log_lik"))
}, simplify = FALSE)
fits <- suppressWarnings(lapply(models, loo, r_eff = 1))
table <- loo_compare(fits)
pointwise <- sapply(fits, function(fit) fit$pointwise[, "elpd_loo"])

smoothed <- suppressWarnings(psis(-models$slope, r_eff = 1))
x <- matrix(read_draws("slope_x"), 1000)
ratios <- -matrix(models$slope, 1000)
expect <- function(type, probs = NULL) E_loo(x, smoothed, type = type, probs = probs, log_ratios = ratios)

# Any weights serve to compare numbers, so these are a part of another model's log-likelihood.
flat <- matrix(models$flat, 1000)
weighted <- suppressWarnings(loo_approximate_posterior(-ratios, log_p = flat[, 1], log_g = flat[, 2]))

sampled <- c(1, 3, 4, 8, 9, 12)
subsample <- function(log_lik) {
  suppressWarnings(loo_subsample(
    function(data_i, draws) draws[, data_i$row], data = data.frame(row = 1:12),
    draws = matrix(log_lik, 1000), observations = sampled, loo_approximation = "waic", r_eff = 1
  ))
}
subsamples <- lapply(models, subsample)
paired <- loo_compare(subsamples)

jsonlite::write_json(list(
  weighted = list(
    elpd_i = weighted$pointwise[, "elpd_loo"], mcse_i = weighted$pointwise[, "mcse_elpd_loo"],
    pareto_k = weighted$diagnostics$pareto_k, n_eff = weighted$diagnostics$n_eff,
    approximation_k = pareto_k_values(suppressWarnings(psis(flat[, 1] - flat[, 2], r_eff = 1)))
  ),
  sampled = sampled - 1,
  subsamples = lapply(subsamples, function(fit) list(
    elpd = fit$estimates["elpd_loo", 1], se = fit$estimates["elpd_loo", 2],
    subsampling_se = fit$estimates["elpd_loo", 3], p = fit$estimates["p_loo", 1]
  )),
  paired = list(
    names = rownames(paired), elpd_diff = -abs(paired[, "elpd_diff"]), se_diff = paired[, "se_diff"],
    subsampling_se_diff = paired[, "subsampling_se_diff"]
  ),
  version = as.character(packageVersion("loo")),
  observations = lapply(models, score),
  groups = lapply(lapply(models, by_group), score),
  comparison = list(
    names = rownames(table), elpd_diff = table[, "elpd_diff"], se_diff = table[, "se_diff"],
    pseudo_bma = as.numeric(pseudobma_weights(pointwise, BB = FALSE))
  ),
  log_weights_of_outlier = weights(smoothed)[, 6],
  expectations = list(
    mean = expect("mean"), variance = expect("variance"), quantile = expect("quantile", c(0.1, 0.9))
  )
), arguments[2], digits = I(15), auto_unbox = TRUE)
