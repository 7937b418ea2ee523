# Paired PSCBS with its own defaults: Rscript allelic_pscbs.R PAIR.tsv SEGMENTS.tsv
# Prints the seconds that it took between reading the table and writing the segments.
suppressPackageStartupMessages(library(PSCBS))
files <- commandArgs(trailingOnly = TRUE)
loci <- read.delim(files[1])
if (is.null(loci$normal_cn)) loci$normal_cn <- 2

seconds <- system.time({
  data <- with(loci, data.frame(
    chromosome = chrom, x = pos, CT = 2 * tumor_cn / normal_cn, betaT = tumor_baf, betaN = normal_baf
  ))
  data <- dropSegmentationOutliers(data)
  gaps <- findLargeGaps(data, minLength = 1e6)
  known <- if (nrow(gaps)) gapsToSegments(gaps)
  fit <- segmentByPairedPSCBS(data, knownSegments = known, seed = 1)
  fit <- callLOH(callAB(callROH(fit)))
})[["elapsed"]]

segments <- getSegments(fit, simplify = TRUE, splitters = FALSE)
write.table(segments[c("start", "end", "lohCall")], files[2], sep = "\t", row.names = FALSE)
cat(seconds)
